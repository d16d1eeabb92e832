"""The `Reasoner` under PyTorch's transforms, compiler and distributed wrapper."""

import re
from pathlib import Path

import pytest
import torch
import torchgen
import yaml
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import ruleengine
from ruleengine.neural import Exact, Reasoner

RULES = """neural d(0..1) -> 0..2. output total/1. t(0.7)::trusted. t(0.2)::unused.
total(A + B) :- trusted, d(0, A), d(1, B). total(0) :- \\+ trusted.
total(9) :- unused, d(0, 0), d(0, 1).
"""


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network, self.reasoner = torch.nn.Linear(4, 3), Reasoner(ruleengine.loads(RULES))

    def forward(self, x, y):
        return Exact()(self.reasoner(d=self.network(x)), y)


@pytest.mark.parametrize("inference", ["exact", "proofs", "fuzzy"])
def test_torch_func_gives_the_eager_values(inference):
    reasoner, d = Reasoner(ruleengine.loads(RULES), inference=inference), torch.randn(5, 2, 2, 3)

    def log_prob(d):
        return reasoner(d=d).log_prob([1, 3])

    jacobian = torch.autograd.functional.jacobian(log_prob, d[0])
    torch.testing.assert_close(torch.func.jacrev(log_prob)(d[0]), jacobian)
    torch.testing.assert_close(torch.vmap(log_prob)(d), torch.stack(list(map(log_prob, d))))
    by_sample = torch.vmap(torch.func.grad(lambda d: log_prob(d).sum()))(d)
    torch.testing.assert_close(by_sample[0], jacobian.sum(0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.long])
def test_torch_func_takes_given_numbers_unless_it_maps_over_them(dtype):
    kb = ruleengine.loads("neural on. given w -> number. output o/0. o :- on, w(W), W > 2.")
    reasoner, on, w = Reasoner(kb), torch.tensor([-1.0, 2.0]), torch.tensor([3, 1], dtype=dtype)

    def chance(on, w):
        return reasoner(on=on, w=w * 1).log_prob([True, True]).exp().sum()

    slope = on.sigmoid() * (-on).sigmoid() * (w > 2)
    torch.testing.assert_close(torch.func.grad(chance)(on, w), slope)
    torch.testing.assert_close(
        torch.vmap(torch.func.grad(chance), (0, None))(on[None], w)[0], slope
    )
    with pytest.raises(ruleengine.Error, match="cannot map over the numbers of `w`"):
        torch.vmap(chance)(on[None], w[None])


def test_a_compiled_model_gives_the_eager_values_and_one_graph_is_refused():
    model, x, y = Model(), torch.randn(3, 2, 4), torch.tensor([0, 2, 4])
    for each in (x, x + 1):
        torch.testing.assert_close(torch.compile(model, backend="eager")(each, y), model(each, y))
    torch.compiler.reset()
    with pytest.raises(ruleengine.Error, match="apply them to the network alone"):
        torch.compile(model, backend="eager", fullgraph=True)(x, y)
    with pytest.raises(ruleengine.Error, match="apply them to the network alone"):
        torch.export.export(model, (x, y))


def test_the_compiler_traces_the_network_and_nothing_of_the_engine():
    reasoner, layer = Reasoner(ruleengine.load("arithmetic/addition")), torch.nn.Linear(4, 10)
    graphs = []

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    def loss(x):
        return Exact()(reasoner(digit=layer(x)), [1, 2, 3])

    torch.compiler.reset()
    for _ in range(3):
        loss(torch.randn(3, 2, 4)).backward()
    assert len(graphs) == 1


def test_distributed_data_parallel_with_a_weight_that_a_batch_leaves_unused(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        model = torch.nn.parallel.DistributedDataParallel(Model())
        for _ in range(3):
            model(torch.randn(2, 2, 4), [1, 2]).backward()
        assert all(weight.grad is not None for weight in model.parameters())
    finally:
        torch.distributed.destroy_process_group()


def operations_that_mps_lacks():
    """Those with a kernel for the CPU in torch's own list, but none for MPS or for every device."""
    path = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    entries = {
        e["func"].partition("(")[0]: e for e in yaml.load(path.read_text(), yaml.CSafeLoader)
    }
    for name, entry in entries.items():
        delegate = entries.get(entry.get("structured_delegate"), {})
        keys = " ".join([*entry.get("dispatch", ()), *delegate.get("dispatch", ())])
        if re.search(r"\bCPU\b", keys) and not re.search(r"\bMPS\b|Composite", keys):
            yield f"aten.{name}" + ".default" * ("." not in name)


def test_the_torch_back_end_asks_nothing_that_mps_lacks():
    used, types = set(), set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
            result = operation(*args, **kwargs or {})
            if operation is not torch.ops.aten.lift_fresh.default:  # a constant, still on the host
                used.add(str(operation))
                types.update(t.dtype for t in tree_leaves(result) if isinstance(t, torch.Tensor))
            return result

    for inference in ("exact", "proofs", "top-k", "fuzzy"):
        reasoner = Reasoner(ruleengine.loads(RULES), inference=inference, backend="torch")
        with Recorder():
            answers = reasoner(d=torch.randn(2, 2, 3, requires_grad=True))
            (Exact()(answers, [1, 2]) + answers.log_probs.exp().sum()).backward(retain_graph=True)
            if inference == "exact":
                posterior = answers.given([1, 2])
                assert posterior.marginals and posterior.mode() and posterior.sample(2)
                posterior.entropy().sum().backward()
    lacking = set(operations_that_mps_lacks())
    assert len(lacking) > 20 and len(used) > 20
    assert not used & lacking and torch.float64 not in types
