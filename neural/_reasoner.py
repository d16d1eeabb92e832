"""The module that puts rules inside a PyTorch model."""

import copy
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .. import Error, KnowledgeBase, Limits
from .._cache import Cache
from .._calls.call import Call
from .._calls.decoding import decoded_answers
from .._calls.labels import read_labels
from .._calls.preparing import Preparer
from .._calls.reading import read_call
from .._diagnostics import require_count, require_one_of
from .._explain.labels import why_no_labels
from .._ground.question import Goals
from .._inference.protocol import Settings
from .._interop.learned import learned_text
from .._knowledge import supplied
from .._limits import or_default
from .._lower.checker import check_output
from .._queries.results import QueryOptions
from .._storage import pickles, saved
from ._answers import Answers
from ._backends.host import is_transformed
from ._eager import eager
from ._plan import BACKENDS, CallPlan, signature
from ._tensors import Tensors, on_host, warn_of_probabilities
from ._weights import Weights

_SHARE_FOR_PLANS = 8
_NOT_PICKLED = ("_preparer", "_plans")
_SAVED_SETTINGS = ("output", "inference", "k", "draws")


class Reasoner(nn.Module):
    """Turns a network's logits into the probabilities of the rules' answers.

    Args:
        kb: What `ruleengine.load` returned.
        output: A predicate to answer with instead of the file's: `"sum"`, `"sum/1"` or
            `"answer(kin)"`, or a list of those. For a `.pl` file, the query, such as
            `"addition(0, 1, Z)"`: its variables are the answer, and a network's arguments are
            positions in its logits.
        inference: `"exact"`, or for programs that no circuit holds `"auto"`, `"sample"`, `"fuzzy"`,
            `"proofs"`, `"bounded"`, `"best"` or `"top-k"`. The page on inference compares them.
        k: The number of proofs for `"top-k"`, and the most hops in a proof for `"bounded"`.
        draws: The number of worlds that `"sample"` and `"auto"` draw for each sample.
        backend: `"numba"`, `"torch"`, or `"auto"`: Numba on the CPU and torch elsewhere.
        limits: Where grounding and compiling stop.
        cache: A folder in which to keep compiled circuits. Processes may share it.
        check_logits: Warn if an input's first logits look like probabilities.

    A `copy.deepcopy` has its own weights, and shares the compiled circuits.
    """

    __module__ = "ruleengine.neural"

    def __init__(
        self,
        kb: KnowledgeBase,
        *,
        output: str | Sequence[str] | None = None,
        inference: str = "exact",
        k: int = 3,
        draws: int = 1024,
        backend: str = "auto",
        limits: Limits | None = None,
        cache: str | os.PathLike[str] | None = None,
        check_logits: bool = True,
    ) -> None:
        super().__init__()
        require_knowledge_base(kb)
        require_one_of("backend", backend, ["auto", *BACKENDS])
        require_count("k", k)
        require_count("draws", draws)
        limits = or_default(limits)
        kb, output = kb._for_output(output, limits)
        if reserved := {"lengths", "observed", "self"} & {*kb._program.inputs, *kb._program.facts}:
            raise Error(f"`{min(reserved)}` is an argument of the Reasoner; rename that input")
        self._kb, self._output, self._inference, self._k = kb, output, inference, k
        self._backend, self._limits, self._draws = backend, limits, int(draws)
        self._cache = None if cache is None else Path(cache)
        self._start()
        passed = {name for name, each in kb._program.inputs.items() if each.kind != "learned"}
        self._unexamined = passed if check_logits else set()
        # Follows `.to()`, for programs whose inputs give neither a type nor a device.
        self._anchor: Tensor
        self.register_buffer("_anchor", torch.zeros(()), persistent=False)

    def _start(self) -> None:
        """Make what is not pickled."""
        self._preparer, self._weights = self._new_preparer(), Weights(self._kb._program)
        self._forget_plans()

    def _new_preparer(self) -> Preparer:
        program = self._kb._program
        goals = Goals(program, check_output(program, self._output))
        settings = Settings(self._limits, self._k, self._draws, is_chosen=True)
        return Preparer(goals, self._inference, settings, self._cache)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in _NOT_PICKLED}
        # As torch's own class, so that the pickle names no private path.
        lists = {"logits": self._weights.clause_logits, "tables": self._weights.table_logits}
        weights = nn.ModuleDict({name: nn.ParameterList(own) for name, own in lists.items()})
        return state | {"_modules": self._modules | {"_weights": weights}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes, learnt = pickles.reasoner_parts(state)
        super().__setstate__(attributes)  # type: ignore[no-untyped-call]
        self._start()
        self._weights.adopt(learnt)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Reasoner":
        twin = memo[id(self)] = type(self).__new__(type(self))
        memo |= {id(self._preparer): self._preparer, id(self._plans): self._plans}
        vars(twin).update(copy.deepcopy(vars(self), memo))
        twin._forget_plans()
        return twin

    @property
    def kb(self) -> KnowledgeBase:
        """The rules that it reasons with."""
        return self._kb

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the outputs that it answers with."""
        return tuple(self._preparer.goals.views)

    @property
    def device(self) -> torch.device:
        """Where `.to()` has put it."""
        return self._anchor.device

    @property
    def quantity(self) -> str:
        """What its inference gives: `"probability"`, `"score"` or `"lower_bound"`."""
        return QueryOptions(self._inference).quantity

    def with_inference(self, inference: str, k: int | None = None) -> "Reasoner":
        """Return a reasoner with another inference, which shares this one's learnable weights."""
        other = copy.deepcopy(self)
        other._inference, other._k = inference, self._k if k is None else k
        require_count("k", other._k)
        other._preparer = other._new_preparer()
        other._weights = self._weights
        return other

    def reset_parameters(self) -> None:
        """Give the learnable weights their first values, and draw the `learned` tables anew."""
        first = Weights(self._kb._program).in_order
        for logits, values in zip(self._weights.in_order, first, strict=True):
            logits.detach().copy_(values.detach())

    def extra_repr(self) -> str:
        return f"{self._kb._program.parsed.main.name}, inference={self._inference!r}"

    @eager
    def forward(
        self,
        *unnamed: Any,
        lengths: Mapping[str, Any] | None = None,
        observed: Mapping[str, Any] | None = None,
        **inputs: Any,
    ) -> Answers:
        """Take one keyword for each input.

        That is a tensor or, for an input with an `any` index, `Keyed` or a scorer. A scorer is
        called once, as `scorer(samples, keys)`, with the keys that the rules ask about and the
        number of each one's sample. It returns logits `[len(keys)]` or `[len(keys), classes]`.

        Args:
            lengths: The size of each padded sample, `[batch]` or `[batch, axes]`, by input.
            observed: Known classes as evidence, -100 where unknown, by input.
        """
        weights: Weights = self._modules["_weights"]  # type: ignore[assignment]
        key = None if unnamed else signature(inputs)
        plan = self._plans.get(key)
        if plan and (batch := plan.repeated(inputs, lengths, observed, weights)):
            return Answers(batch)
        call = self._call(unnamed, inputs, lengths, observed)
        self._examine(call)
        is_repeatable = key is not None and not self._preparer.program.has_structured_inputs
        plan = self._plan_for(key if is_repeatable else (call.size, signature(call.arrays)), call)
        return Answers(plan.batch(call, weights, lengths, is_repeatable))

    def _call(
        self,
        unnamed: tuple[Any, ...],
        inputs: Mapping[str, Any],
        lengths: object,
        observed: object,
        shares_circuits: bool = True,
    ) -> Call:
        if unnamed:
            example = next(iter(self._preparer.program.inputs), "name")
            raise Error(f"expected inputs by keyword, as in `reasoner({example}=logits)`")
        return read_call(
            self._preparer,
            inputs,
            lengths,
            observed,
            kit=Tensors(self._anchor),
            tables=self._weights.tables,
            shares_circuits=shares_circuits,
        )

    def _examine(self, call: Call) -> None:
        """Each input is looked at only once, since reading its values waits for the device."""
        if (names := self._unexamined & call.arrays.keys()) and not is_transformed():
            for name in names:
                warn_of_probabilities(call.program.inputs[name], call.arrays[name], stacklevel=6)
            self._unexamined = self._unexamined - names

    def _plan_for(self, key: Hashable, call: Call) -> CallPlan:
        plan: CallPlan | None = self._plans.get(key)
        if plan is None:
            plan = CallPlan(self._preparer, call, self._backend, self._anchor)
            self._plans.put(key, plan, plan.bytes)
        return plan

    def _forget_plans(self) -> None:
        self._plans = Cache(self._limits.cache_bytes // _SHARE_FOR_PLANS)

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        """`.to()` and its kin come here, and may change the types and devices of the plans."""
        self._forget_plans()
        return super()._apply(*args, **kwargs)  # type: ignore[no-untyped-call]

    @eager
    @torch.no_grad()
    def decode(
        self,
        *unnamed: Any,
        lengths: Mapping[str, Any] | None = None,
        observed: Mapping[str, Any] | None = None,
        **inputs: Any,
    ) -> list[Any]:
        """Return, for each sample, the answers that its most probable classes derive.

        There are none if those classes break the evidence or a `never`; `given().mode()` finds
        classes that do not. This builds no circuit, so it works at any length. It takes the
        arguments of `forward`. With several outputs, each sample has its answers by name.
        """
        call = on_host(self._call(unnamed, inputs, lengths, observed, shares_circuits=False))
        return decoded_answers(call, self._weights.log_probabilities(), self._limits)

    @eager
    def why_not(
        self,
        labels: Sequence[Any] | Mapping[str, Any],
        /,
        *,
        lengths: Mapping[str, Any] | None = None,
        observed: Mapping[str, Any] | None = None,
        **inputs: Any,
    ) -> list[str]:
        """Say in one line, for each sample, why no world has its label, whatever the logits.

        The `given` inputs count as known, and so does an input that is `observed` at every index.
        The line is empty if some world has the label, or if five seconds do not find the reason.
        It takes the arguments of `forward`.
        """
        call = on_host(self._call((), inputs, lengths, observed, shares_circuits=False))
        return why_no_labels(
            call, read_labels(self._preparer.goals, labels, call.size), self._limits
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rules, the settings, the learnt weights and every circuit compiled so far."""
        settings = {name: getattr(self, f"_{name}") for name in _SAVED_SETTINGS}
        settings["weights"] = [logits.tolist() for logits in self._weights.in_order]
        settings["in_double"] = any(w.dtype == torch.float64 for w in self._weights.in_order)
        prepared = self._preparer.inferences
        saved.save(Path(path), self._kb._program, settings, prepared)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        kb: KnowledgeBase | None = None,
        *,
        backend: str = "auto",
        limits: Limits | None = None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
    ) -> "Reasoner":
        """Read what `save` or `ruleengine compile --out` wrote. Other sizes compile as usual.

        The file holds its own rules and facts. Pass `kb` to get an error if yours have changed
        since. It holds no code, so give it the `functions` again, here or in `kb`. If they now
        give other values, its circuits are compiled again.
        """
        if kb is not None:
            require_knowledge_base(kb)
            if kb._problog:
                raise Error(f"{path} holds a `.pl` file already grounded; load it without `kb`")
        file = saved.read(Path(path), kb._program if kb else None)
        options = {n: v for n, v in file.settings.items() if n in _SAVED_SETTINGS}
        if kb is None or functions:
            kb = KnowledgeBase(*file.with_functions(supplied(None, functions).functions))
        reasoner = cls(kb, backend=backend, limits=limits, **options)
        if file.settings.get("in_double"):
            reasoner.double()
        weights = file.settings.get("weights", ())
        for logits, learnt in zip(reasoner._weights.in_order, weights, strict=False):
            logits.data.copy_(logits.new_tensor(learnt))
        for inference in reasoner._preparer.restore(file).values():
            if saved.is_current(inference):
                reasoner._preparer.keep(inference)
        return reasoner

    def probabilities(self) -> dict[str, float]:
        """Return the learnable weights by head, such as `{"heads": 0.62}`.

        When several clauses have the same head, the later ones are `head#2`, `head#3` and so on.
        Each atom of a `learned` table is there too, as `"trusted(ann)"`.
        """
        return self._weights.probabilities()

    def learned_rules(self, threshold: float = 0.5) -> str:
        """Return the `learned` atoms that are at least this probable, as `.rules` text.

        It can replace the declarations. Each atom has its probability in a comment.
        """
        if not isinstance(threshold, int | float) or not 0 <= threshold <= 1:
            raise Error(f"expected `threshold` from 0 to 1, got {threshold!r}")
        return learned_text(self._weights.learned_atoms(), threshold)


def require_knowledge_base(kb: object) -> None:
    if not isinstance(kb, KnowledgeBase):
        hint = f"; use ruleengine.load({str(kb)!r})" if isinstance(kb, str | os.PathLike) else ""
        raise Error(f"expected a knowledge base, got {type(kb).__name__}{hint}")
