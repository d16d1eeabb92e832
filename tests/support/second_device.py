"""A fake accelerator. Its tensors hold real values, and it has CUDA's rules on mixing devices.

with second_device() as fake:  # or second_device(float64=False), as on MPS
    loss = model.to(fake.device)(x.to(fake.device))  # on the command line: --device sim
fake.reads  # where the host waited for a value, with counts
"""

import traceback
from collections import Counter
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "sim"
# These take their indices from either device, if what they index is on the accelerator.
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_MAY_MIX = {*_INDEXING, "copy_", "_has_compatible_shallow_copy_type"}
# Their results, or the shapes of those, depend on the values.
_READING = {"_local_scalar_dense", "item", "is_nonzero", "equal", "nonzero", "masked_select"}
_READING |= {"_unique2", "unique_dim", "unique_consecutive", "bincount"}
_ADDING = {"index_add", "index_add_", "scatter_add", "scatter_add_"}
_RESHAPING_IN_PLACE = {"squeeze_", "unsqueeze_", "transpose_", "t_", "as_strided_"}


class OnDevice(torch.Tensor):
    """Says that it is on the fake device, and keeps its values in a tensor on the host."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            held.shape,
            strides=held.stride(),
            storage_offset=held.storage_offset(),
            dtype=held.dtype,
            device=f"{NAME}:0",
        )
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return FakeDevice().__torch_dispatch__(operation, types, args, kwargs)

    def __repr__(self):
        return f"{NAME}({self.held})"

    def numpy(self, force=False):
        if not force:
            raise TypeError(f"can't convert a {NAME} tensor to numpy")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.detach().cpu().tolist()

    def __deepcopy__(self, memo):
        copy = OnDevice(self.held.clone()).requires_grad_(self.requires_grad)
        return torch.nn.Parameter(copy) if isinstance(self, torch.nn.Parameter) else copy

    def __reduce_ex__(self, protocol):
        is_parameter = isinstance(self, torch.nn.Parameter)
        return (torch.nn.Parameter(self.held) if is_parameter else self.held).__reduce_ex__(
            protocol
        )


class FakeDevice(TorchDispatchMode):
    """Runs each operation on the host, after the checks that an accelerator makes."""

    def __init__(self, float64=True):
        super().__init__()
        self.device, self.has_float64 = torch.device(NAME, 0), float64
        self.reads, self.operations = Counter(), Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        starts_here = any(isinstance(x, OnDevice) for x in tensors)
        target = kwargs.get("device")
        ends_here = starts_here if target is None else torch.device(target).type == NAME
        if not (starts_here or ends_here):
            return operation(*args, **kwargs)
        name = operation.overloadpacket.__name__
        if name == "to":
            with self:
                return operation.decompose(*args, **kwargs)
        if name == "copy_":
            ends_here = isinstance(args[0], OnDevice)
        self.operations[name] += 1
        if starts_here:
            _refuse_mixing(name, tensors)
            if name in _ADDING and tensors[0].dtype == torch.int64 and not self.has_float64:
                raise RuntimeError(
                    f"this device has no {name} of int64, which {_caller()} asks for"
                )
            if name in _READING or not ends_here or _is_masked(name, args):
                self.reads[_caller()] += 1
        run = _ONLY_ON_ACCELERATORS.get(name, operation)
        result = run(*tree_map(_on_host, args), **tree_map(_on_host, kwargs))
        is_in_place = name.endswith("_") and not name.endswith("__")
        if is_in_place and name not in _RESHAPING_IN_PLACE:
            return None if result is None else args[0]
        if ends_here:
            result = tree_map(self._wrapped, result)
        if is_in_place:
            return return_and_correct_aliasing(operation, args, kwargs, result)
        return result

    def _wrapped(self, value):
        if not isinstance(value, torch.Tensor):
            return value
        if value.dtype == torch.float64 and not self.has_float64:
            raise TypeError(f"this device has no float64, which {_caller()} asks for")
        return OnDevice(value)


def _lstm_cell(from_input, from_hidden, cell, *biases):
    gates = sum((bias for bias in biases if bias is not None), from_input + from_hidden)
    enter, forget, new, show = gates.chunk(4, 1)
    enter, forget, new, show = enter.sigmoid(), forget.sigmoid(), new.tanh(), show.sigmoid()
    cell = forget * cell + enter * new
    return show * cell.tanh(), cell, torch.cat([enter, forget, new, show], 1)


def _lstm_cell_backward(by_hidden, by_cell, old_cell, cell, gates, has_bias):
    enter, forget, new, show = gates.chunk(4, 1)
    by_hidden, by_cell = (torch.zeros_like(cell) if x is None else x for x in (by_hidden, by_cell))
    by_cell = by_cell + by_hidden * show * (1 - cell.tanh() ** 2)
    parts = [by_cell * new * enter * (1 - enter), by_cell * old_cell * forget * (1 - forget)]
    parts += [by_cell * enter * (1 - new**2), by_hidden * cell.tanh() * show * (1 - show)]
    by_gates = torch.cat(parts, 1)
    return by_gates, by_cell * forget, by_gates.sum(0) if has_bias else None


_ONLY_ON_ACCELERATORS = {
    "_thnn_fused_lstm_cell": _lstm_cell,
    "_thnn_fused_lstm_cell_backward_impl": _lstm_cell_backward,
}


def _refuse_mixing(name, tensors):
    if name in _INDEXING and not isinstance(tensors[0], OnDevice):
        raise RuntimeError("indices should be either on cpu or on the same device")
    if name not in _MAY_MIX and any(not isinstance(x, OnDevice) and x.dim() for x in tensors):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")


def _is_masked(name, args):
    return name == "index" and any(i is not None and i.dtype == torch.bool for i in args[1])


def _on_host(value):
    if isinstance(value, OnDevice):
        return value.held
    return torch.device("cpu") if isinstance(value, torch.device) else value


def _caller():
    for frame in reversed(traceback.extract_stack()):
        if "site-packages/torch" not in frame.filename and frame.filename != __file__:
            return f"{frame.filename}:{frame.lineno}"
    return "torch"


class _FromPythonData(TorchFunctionMode):
    """torch makes tensors from lists below the dispatcher, so those start on the host."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function is torch.Tensor.new_tensor and isinstance(args[0], OnDevice):
            kwargs = {"dtype": args[0].dtype, "device": args[0].device} | kwargs
            function, args = torch.tensor, args[1:]
        is_maker = function in (torch.tensor, torch.as_tensor)
        if is_maker and torch.device(kwargs.get("device") or "cpu").type == NAME:
            device, needs_grad = kwargs.pop("device"), kwargs.pop("requires_grad", False)
            made = function(*args, **kwargs).to(device)
            return made.requires_grad_() if needs_grad else made
        is_indexing = function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__)
        if is_indexing and isinstance(args[0], OnDevice):
            tensor, index, *value = args
            index = tuple(map(_as_index, index)) if isinstance(index, tuple) else _as_index(index)
            if value and not isinstance(value[0], torch.Tensor):
                value = [torch.tensor(value[0], dtype=tensor.dtype).to(tensor.device)]
            args = (tensor, index, *value)
        return function(*args, **kwargs)


def _as_index(index):
    if isinstance(index, list | range):
        return torch.tensor(list(index), dtype=torch.long)
    return torch.from_numpy(index) if isinstance(index, np.ndarray) else index


_register = cache(_setup_privateuseone_for_python_backend)


@contextmanager
def second_device(float64=True):
    _register(NAME)
    # The modes hold for this thread only, so the backward pass must stay on it.
    with (
        torch.autograd.set_multithreading_enabled(False),
        FakeDevice(float64) as fake,
        _FromPythonData(),
    ):
        yield fake
