"""Fits any module's output to an input of the rules."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from .. import Error, KnowledgeBase
from .._calls import batch as arrays
from .._calls.keyed import Keyed
from .._core.program import Input
from .._diagnostics import did_you_mean, require_one_of
from .._values import Row, show_some
from ._backends.host import is_readable
from ._reasoner import require_knowledge_base
from ._tensors import by_sample


class Adapter(nn.Module):
    """Wraps a module so that calling it gives `{input: logits}`, ready for a `Reasoner`.

    A batch `[batch, n, ...]` for an input with one index is run as `[batch * n, ...]`, and so on
    for more indices. The module may return a tensor or, as Hugging Face models do, an object
    with `logits`. For a real number it returns a distribution, such as `Normal(mean, spread)`.

    For an input with an `any` index, the module reads a row for each key. `Keyed(keys, rows)`, with
    the rows padded or in a list, gives `{input: Keyed(keys, logits)}`. Any other arguments go to
    the module as they are, so a scorer may return what the adapter does.

    Args:
        kb: What `ruleengine.load` returned.
        name: The input to feed. With a list of names, the module is called once for each, on the
            arguments in that order or under those keywords. Given any other arguments, it is
            called just once, and returns a dict with a head for each name.
        module: The network.
        classes: The module's classes in its own order. It may have more than the rules use. The
            default is a Hugging Face model's labels, or else the declared order.
        kind: `"logits"`, or `"probabilities"` if the module ends in a softmax or a sigmoid.
        per_index: False if the module reads the whole sample and returns all its indices at once.
            By default, this is so when the argument has no axis besides the batch and the indices.
    """

    __module__ = "ruleengine.neural"

    def __init__(
        self,
        kb: KnowledgeBase,
        name: str | Sequence[str],
        module: nn.Module,
        *,
        classes: Sequence[Any] | None = None,
        kind: str = "logits",
        per_index: bool | None = None,
    ) -> None:
        super().__init__()
        require_knowledge_base(kb)
        require_one_of("kind", kind, ("logits", "probabilities"))
        if not callable(module):
            raise Error(f"expected a module, got {type(module).__name__}")
        self.module = module
        self._kb, self._kind, self._per_index = kb, kind, per_index
        scored = [
            name for name, i in kb._program.inputs.items() if i.kind in ("neural", "reasoned")
        ]
        labels = getattr(getattr(module, "config", None), "id2label", None)
        if classes is None and labels and labels[0] != "LABEL_0":
            classes = [labels[number] for number in range(len(labels))]
        self._width = None if classes is None else len(classes)
        self._orders: dict[str, list[int] | None] = {}
        for each in [name] if isinstance(name, str) else name:
            if each not in scored:
                advice = did_you_mean(each, scored, f"expected {', '.join(scored) or 'none'}")
                raise Error(f"`{each}` is not an input that a network scores{advice}")
            declared = kb._program.inputs[each]
            self._orders[each] = (
                None if classes is None or declared.is_real else _order(declared, list(classes))
            )

    def forward(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        names = list(self._orders)
        if len(names) > 1 and len(args) + len(kwargs) == len(names):
            given = dict(zip(names, args, strict=False)) | kwargs
            if set(given) == set(names):
                return {name: self._logits([name], (given[name],), {})[name] for name in names}
        return self._logits(names, args, kwargs)

    def _logits(
        self, names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> dict[str, Any]:
        """Call the module once."""
        inputs = [self._kb._program.inputs[name] for name in names]
        if args and isinstance(keyed := args[0], Keyed) and all(own.key_types for own in inputs):
            counts = list(map(len, keyed.keys))
            rows = joined_rows(names[0], keyed.logits, counts)
            found = self._logits(names, (rows, *args[1:]), kwargs)
            padded = partial(by_sample, counts=counts)
            return {n: Keyed(keyed.keys, _rearranged(n, own, padded)) for n, own in found.items()}
        # An input's keys are then the batch.
        inputs = [replace(own, axes=(), key_types=()) if own.key_types else own for own in inputs]
        if len(args) == 1 and isinstance(args[0], Mapping):
            kwargs = {**args[0], **kwargs}
            args = args[1:]
        leads = {self._leading_axes(own, [*args, *kwargs.values()]) for own in inputs}
        lead = leads.pop() if len(leads) == 1 else ()
        if lead:

            def merged(value: Any) -> Any:
                fits = isinstance(value, Tensor) and value.shape[: len(lead)] == lead
                return value.flatten(0, len(lead) - 1) if fits else value

            args, kwargs = tuple(map(merged, args)), {key: merged(v) for key, v in kwargs.items()}
        result = self.module(*args, **kwargs)
        named = result if isinstance(result, Mapping) else {}
        if len(names) > 1 and (missing := [name for name in names if name not in named]):
            raise Error(
                f"expected one argument for each of {', '.join(names)}, or a module that returns "
                f"a dict with a head for each, but it gave no `{missing[0]}`"
            )
        if len(names) == 1:
            only = named.get(names[0], getattr(result, "logits", result))
            named = {names[0]: named.get("logits", only)}
        return {own.name: self._head(own, named[own.name], lead) for own in inputs}

    def _head(self, declared: Input, output: Any, lead: tuple[int, ...]) -> Any:
        name, got = declared.name, type(output).__name__
        if declared.is_real and not isinstance(output, Distribution):
            expected = "expected a distribution from the module, such as `Normal(mean, spread)`"
            raise Error(f"`{name}`: {expected}, got {got}")
        if not declared.is_real and not isinstance(output, Tensor):
            raise Error(f"`{name}`: expected a tensor from the module, got {got}")
        shape = output.batch_shape if declared.is_real else output.shape
        if lead:
            if shape[:1] != (math.prod(lead),):
                expected = f"expected {math.prod(lead)} rows from the module"
                raise Error(f"`{name}`: {expected}, got {list(shape)}")
            output = _rearranged(name, output, lambda rows: rows.unflatten(0, lead))
        if not declared.is_real:
            return self._as_declared(declared, output)
        if output.batch_shape[1 + len(declared.axes) :] == (1,):
            return _rearranged(name, output, lambda rows: rows[..., 0])
        return output

    def _leading_axes(self, declared: Input, arguments: list[Any]) -> tuple[int, ...]:
        """Return the batch and index axes to merge, or nothing if the module takes them all."""
        first = next((value for value in arguments if isinstance(value, Tensor)), None)
        shape, count = () if first is None else tuple(first.shape), 1 + len(declared.axes)
        fits = len(shape) > count and all(
            axis is None or len(axis) == size
            for axis, size in zip(declared.axes, shape[1:], strict=False)
        )
        if self._per_index and len(shape) < count:
            expected = f"expected a batch axis and {count - 1} index axes"
            raise Error(f"`{declared.name}`: {expected}, got {list(shape)}")
        per_index = fits if self._per_index is None else self._per_index
        return shape[:count] if count > 1 and per_index else ()

    def _as_declared(self, declared: Input, output: Tensor) -> Tensor:
        name, order, rank = declared.name, self._orders[declared.name], 1 + len(declared.axes)
        if declared.classes is None and output.dim() == rank + 1 and output.shape[-1] == 1:
            output = output[..., 0]
        is_single = declared.classes is None and output.dim() == rank
        if not is_single and output.dim() != rank + 1:
            expected = f"expected {arrays.expected_shape(declared)} from the module"
            is_keyed = self._kb._program.inputs[name].key_types
            advice = "; for a row per key, call the adapter on `Keyed`" if is_keyed else ""
            raise Error(f"`{name}`: {expected}, got {list(output.shape)}{advice}")
        width = self._width or declared.width
        if not is_single and output.shape[-1] != width:
            got = output.shape[-1]
            raise Error(f"`{name}`: expected {width} classes from the module, got {got}")
        if self._kind == "probabilities":
            if is_readable(output) and ((output < 0) | (output > 1 + 1e-3)).any():
                expected = "expected probabilities from 0 to 1"
                raise Error(f'`{name}`: {expected}; for logits use kind="logits"')
            output = _log(output) - _log(1 - output) if is_single else _log(output)
        if is_single:
            return output
        output = output if order is None else output[..., order]
        return output if declared.classes is not None else output[..., 1] - output[..., 0]


def joined_rows(name: str, stated: Any, counts: list[int]) -> Any:
    """Join the samples' rows, without their padding. A tokenizer's output has several tensors."""
    if isinstance(stated, Mapping):
        return {key: joined_rows(name, value, counts) for key, value in stated.items()}
    sizes = [len(own) if isinstance(own, Tensor) and own.dim() else -1 for own in stated]
    if len(sizes) != len(counts) or any(map(int.__lt__, sizes, counts)):
        expected = f"expected a row for each key of each of the {len(counts)} samples"
        raise Error(f"`{name}`: {expected} in `Keyed`")
    return torch.cat([own[:count] for own, count in zip(stated, counts, strict=True)])


def _rearranged(name: str, output: Any, change: Callable[[Tensor], Tensor]) -> Any:
    """Change the axes of a tensor, or of each parameter of a distribution."""
    if isinstance(output, Tensor):
        return change(output)
    family, parameters = type(output), output.arg_constraints
    if not parameters or set(parameters) - set(signature(family).parameters):
        raise Error(
            f"`{name}`: the adapter cannot change the batch shape of a {family.__name__}; "
            "pass it to the Reasoner directly, or use a plain family such as Normal or LogNormal"
        )
    return family(**{own: change(getattr(output, own)) for own in parameters}, validate_args=False)


def _log(probabilities: Tensor) -> Tensor:
    """A logarithm whose gradient at 0 is 0, not NaN."""
    zero = probabilities <= 0
    return probabilities.masked_fill(zero, 1.0).log().masked_fill(zero, -torch.inf)


def _order(declared: Input, labels: list[Any]) -> list[int]:
    """Return, for each declared class, its place among the module's labels."""
    wanted: Row = ("false", "true") if declared.classes is None else declared.classes
    exactly = [str(label.item() if hasattr(label, "item") else label) for label in labels]
    loosely = [label.casefold() for label in exactly]
    order = []
    for value in map(str, wanted):
        texts, key = (exactly, value) if value in exactly else (loosely, value.casefold())
        if texts.count(key) != 1:
            missing = f"is missing{did_you_mean(value, exactly)}"
            problem = "is listed twice" if key in texts else missing
            raise Error(
                f"`{declared.name}`: expected `classes` to hold each of {show_some(wanted, 12)}, "
                f"got {show_some(labels, 12)}: `{value}` {problem}"
            )
        order.append(texts.index(key))
    return order
