"""The module that puts rules inside a PyTorch model."""

import functools
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .. import Error, KnowledgeBase, Limits
from .._engine.plugin import (
    UNKNOWN,
    Ability,
    Answer,
    Choice,
    Gives,
    Goals,
    InferenceCache,
    Settings,
    arrays,
    check_output,
    or_default,
    require,
    require_count,
    require_one_of,
    run_world,
    saved,
    supplied,
)
from ._answers import Answers
from ._backends.host import is_transformed
from ._backends.numba import NumbaBackend, while_numba_loads
from ._backends.protocol import Backend
from ._backends.torch import TorchBackend
from ._batch import Batch, Group
from ._eager import eager
from ._inputs import allowed_columns, checked_observations, checked_tensors, columns_of
from ._repeats import Repeat
from ._weights import Weights

BACKENDS: dict[str, type[Backend]] = {"numba": NumbaBackend, "torch": TorchBackend}
_REMADE, _MAX_REPEATS = ("_questions", "_repeats"), 64
_SAVED_SETTINGS = ("output", "inference", "k", "draws")


class Reasoner(nn.Module):
    """Turns a network's logits into the probabilities of the rules' answers.

    Args:
        kb: What `ruleengine.load` returned.
        output: A predicate to answer with instead of the file's: `"sum"`, `"sum/1"` or
            `"answer(kin)"`. For a `.pl` file, the query, such as `"addition(0, 1, Z)"`: its
            variables are the answer, and a network's arguments are positions in its logits.
        inference: `"exact"`, or for programs that no circuit holds `"auto"`, `"sample"`, `"fuzzy"`,
            `"proofs"`, `"best"` or `"top-k"`. The page on inference compares them.
        k: The number of proofs for `"top-k"`.
        draws: The number of worlds that `"sample"` and `"auto"` draw for each sample.
        backend: `"numba"`, `"torch"`, or `"auto"`: Numba on the CPU and torch elsewhere.
        limits: Where grounding and compiling stop.
        cache: A folder in which to keep compiled circuits. Processes may share it.
    """

    __module__ = "ruleengine.neural"

    def __init__(
        self,
        kb: KnowledgeBase,
        *,
        output: str | None = None,
        inference: str = "exact",
        k: int = 3,
        draws: int = 1024,
        backend: str = "auto",
        limits: Limits | None = None,
        cache: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        require_knowledge_base(kb)
        require_one_of("backend", backend, ["auto", *BACKENDS])
        require_count("k", k)
        require_count("draws", draws)
        limits = or_default(limits)
        kb, output = kb._for_output(output, limits)
        for reserved in {"lengths", "observed", "self"} & {*kb._program.inputs, *kb._program.facts}:
            raise Error(f"`{reserved}` is an argument of the Reasoner; rename that input")
        self._kb, self._output, self._inference, self._k = kb, output, inference, k
        self._backend, self._limits, self._draws = backend, limits, int(draws)
        self._cache = None if cache is None else Path(cache)
        self._start()
        self._unexamined = set(kb._program.inputs)
        # Follows `.to()`, for programs whose inputs give neither a type nor a device.
        self._anchor: Tensor
        self.register_buffer("_anchor", torch.zeros(()), persistent=False)

    def _start(self) -> None:
        """Make what is not pickled."""
        program = self._kb._program
        settings = Settings(self._limits, self._k, self._draws, is_chosen=True)
        goals = Goals(program, check_output(program, self._output))
        self._questions = InferenceCache(goals, self._inference, settings, self._cache)
        self._weights = Weights(program)
        self._repeats: dict[object, Repeat] = {}

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in _REMADE}
        # As torch's own class, so that the pickle names no private path.
        lists = {"logits": self._weights.clause_logits, "tables": self._weights.table_logits}
        weights = nn.ModuleDict({name: nn.ParameterList(own) for name, own in lists.items()})
        return state | {"_modules": self._modules | {"_weights": weights}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first format of a pickle has neither `_draws` nor `tables`.
        super().__setstate__({"_draws": Settings().draws} | state)  # type: ignore[no-untyped-call]
        learnt: Any = self._weights
        self._start()
        self._weights.adopt([*learnt.logits, *getattr(learnt, "tables", ())])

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

        Args:
            lengths: The size of each padded sample, `[batch]` or `[batch, axes]`, by input.
            observed: Known classes as evidence, -100 where unknown, by input.
        """
        signature = None
        if len(inputs) == 1 and lengths is None and observed is None and not unnamed:
            [(name, logits)] = inputs.items()
            signature = (name, logits.shape, logits.dtype) if type(logits) is Tensor else None
            repeat = self._repeats.get(signature)
            if repeat and (columns := repeat.columns(logits)) is not None:
                return Answers((repeat, logits, columns))
        batch = self._batch(unnamed, inputs, lengths, observed)
        if signature and not self._weights.clauses and (repeat := Repeat.of(batch)):
            if len(self._repeats) >= _MAX_REPEATS:
                self._repeats.clear()
            self._repeats[signature] = repeat
        return Answers(batch)

    def _batch(
        self,
        unnamed: tuple[Any, ...],
        inputs: dict[str, Any],
        lengths: Mapping[str, Any] | None,
        observed: object,
    ) -> Batch:
        cache, groups = self._questions, []
        inputs, tensors, known, dtype, like = self._read(unnamed, inputs, observed)
        if known:
            require(cache.kind, Ability.EVIDENCE, "`observed`")
        size, questions = arrays.split(cache.goals, inputs | tensors, lengths)
        backend = BACKENDS.get(self._backend) or (NumbaBackend if like.is_cpu else TorchBackend)
        if is_transformed():
            backend = TorchBackend
        elif self._unexamined:
            self._warn_of_probabilities(tensors)
        if len(questions) > 1:
            cache.expect(question for question, _ in questions)
        if backend is NumbaBackend and not cache.prepared:
            while_numba_loads(lambda: cache[questions[0][0]])
        for question, rows in questions:
            parts = columns_of(question, rows, tensors, like)
            inference, count = cache[question], size if rows is None else len(rows)
            # Even a weight that no choice uses gets a gradient, as DistributedDataParallel expects.
            if inference.compiled.choice_disjunctions or self._weights.clauses or not parts:
                parts.append(self._weights.choice_logits(inference, like).expand(count, -1))
            logits = parts[0] if len(parts) == 1 else torch.cat(parts, 1)
            allowed = allowed_columns(inference, rows, known, logits)
            seed = (
                int(torch.randint(2**62, (), device="cpu"))
                if inference.gives is Gives.ESTIMATE and not is_transformed()
                else 0
            )
            own = backend(inference.column_starts, logits, allowed, seed)
            groups.append(Group(inference.for_batch(own), rows, own))
        return Batch(cache.goals, size, groups, tensors, dtype)

    def _read(
        self, unnamed: tuple[Any, ...], inputs: dict[str, Any], observed: object
    ) -> tuple[dict[str, Any], dict[str, Tensor], dict[str, Tensor], torch.dtype, Tensor]:
        """Return the inputs, their tensors, the observations, the results' type, and a tensor
        with the type and device to compute in."""
        goals = self._questions.goals
        if unnamed:
            example = next(iter(goals.program.inputs), "name")
            raise Error(f"expected inputs by keyword, as in `reasoner({example}=logits)`")
        inputs = {name: value for name, value in inputs.items() if value is not None}
        if self._weights.learned:
            inputs |= self._learned_inputs(inputs)
        arrays.check_names(goals, inputs)
        tensors = checked_tensors(goals, inputs)
        floats = [tensor for tensor in tensors.values() if tensor.is_floating_point()]
        like, *others = floats or [self._anchor]
        dtype = functools.reduce(torch.promote_types, (t.dtype for t in others), like.dtype)
        if dtype.itemsize < 4 and torch.amp.is_autocast_available(kind := like.device.type):
            dtype = torch.float32 if torch.is_autocast_enabled(kind) else dtype
        if like.dtype != dtype or dtype.itemsize < 4:
            like = like.new_empty((), dtype=torch.promote_types(dtype, torch.float32))
        return inputs, tensors, checked_observations(goals, tensors, observed), dtype, like

    def _learned_inputs(self, inputs: Mapping[str, Any]) -> dict[str, Tensor]:
        """Give every sample the same tables."""
        size = next(
            (len(x) for x in inputs.values() if getattr(x, "ndim", isinstance(x, list | tuple))), 1
        )
        tables = {}
        for declared, logits in zip(self._weights.learned, self._weights.table_logits, strict=True):
            if declared.name in inputs:
                raise Error(f"`{declared.name}` is `learned`, so the Reasoner holds its logits")
            tables[declared.name] = logits.expand(size, *logits.shape)
        return tables

    def _warn_of_probabilities(self, tensors: Mapping[str, Tensor]) -> None:
        """Check each input only once, since reading its values waits for the device."""
        for name in self._unexamined & tensors.keys():
            tensor, declared = tensors[name].detach(), self._kb._program.inputs[name]
            if (
                declared.kind in ("given", "learned")
                or len(declared.classes or ()) < 2
                or tensor.is_meta
            ):
                continue
            sums_to_one = ((tensor.float().sum(-1) - 1).abs() < 1e-2).all()
            if tensor.numel() and sums_to_one and (tensor >= 0).all():
                cause = f"`{name}` looks like probabilities, but logits are expected"
                warnings.warn(f"{cause}; pass `{name}.log()`", stacklevel=7)
        self._unexamined -= tensors.keys()

    @eager
    @torch.no_grad()
    def decode(
        self,
        *unnamed: Any,
        lengths: Mapping[str, Any] | None = None,
        observed: Mapping[str, Any] | None = None,
        **inputs: Any,
    ) -> list[list[Answer]]:
        """Return, for each sample, the answers that its most probable classes derive.

        There are none if those classes break the evidence or a `never`; `given().mode()` finds
        classes that do not. This builds no circuit, so it works at any length. It takes the
        arguments of `forward`.
        """
        program = self._kb._program
        inputs, tensors, known, _, like = self._read(unnamed, inputs, observed)
        size, questions = arrays.split(self._questions.goals, inputs | tensors, lengths)
        learnt = {
            program.disjunctions[place]: logs
            for place, logs in self._weights.log_probabilities().items()
        }

        def most_probable(choice: Choice) -> int:
            weights = learnt.get(choice.disjunction, choice.probabilities)
            return max(range(len(weights)), key=lambda outcome: float(weights[outcome]))

        decoded: list[list[Answer]] = [[] for _ in range(size)]
        for question, rows in questions:
            classes, parts = {}, columns_of(question, rows, tensors, like)
            for (name, shape), part in zip(question.shapes, parts, strict=True):
                best = part.unflatten(1, (-1, program.inputs[name].width)).argmax(-1)
                if name in known:
                    stated = arrays.cropped(known[name], rows, shape).reshape(best.shape)
                    best = torch.where(stated == UNKNOWN, best, stated)
                classes[name] = best.tolist()
            for place, row in enumerate(range(size) if rows is None else rows):
                world = {name: own[place] for name, own in classes.items()}
                answers, is_met = run_world(question, world, most_probable, self._limits)
                decoded[row] = answers if is_met else []
        return decoded

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rules, the settings, the learnt weights and every circuit compiled so far."""
        settings = {name: getattr(self, f"_{name}") for name in _SAVED_SETTINGS}
        weights = [logits.tolist() for logits in self._weights.in_order]
        prepared = list(self._questions.prepared.values())
        saved.save(Path(path), self._kb._program, {**settings, "weights": weights}, prepared)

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
            kb = KnowledgeBase(file.parsed, None, supplied(file.facts, functions))
        reasoner = cls(kb, backend=backend, limits=limits, **options)
        weights = file.settings.get("weights", ())
        for logits, learnt in zip(reasoner._weights.in_order, weights, strict=False):
            logits.data.copy_(torch.tensor(learnt))
        for question, inference in reasoner._questions.restore(file).items():
            if saved.is_current(inference):
                reasoner._questions.prepared[question] = inference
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
        return self._weights.learned_rules(threshold)


def require_knowledge_base(kb: object) -> None:
    if not isinstance(kb, KnowledgeBase):
        hint = f"; use ruleengine.load({str(kb)!r})" * isinstance(kb, str | os.PathLike)
        raise Error(f"expected a knowledge base, got {type(kb).__name__}{hint}")
