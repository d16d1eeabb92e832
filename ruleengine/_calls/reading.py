"""Turns a call's arguments into a `Call`. Every kind of call is checked here."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from .._core.program import TESTS, Input
from .._diagnostics import Error
from .._values import Row, to_python
from . import batch
from .arrays import NUMPY, Arrays
from .asked import asked_of
from .batch import UNKNOWN, Array, Groups
from .call import Call
from .comparing import NumberQuestions
from .keyed import Keyed, Keys, padded, read_keys, scored
from .numbers import GivenNumbers
from .preparing import Preparer
from .reals import RealQuestions, with_real_keys
from .repeats import read_once
from .sample_facts import facts_of_samples


def read_call(
    preparer: Preparer,
    stated: Mapping[str, Any],
    lengths: object = None,
    observed: object = None,
    *,
    kit: Arrays = NUMPY,
    tables: Mapping[str, Array] = {},
    shares_circuits: bool = True,
) -> Call:
    """Check the arguments, ask the scorers, and find each sample's question.

    Args:
        kit: Handles the caller's kind of array.
        tables: The logits of `learned` inputs, which all samples share.
        shares_circuits: Without it, every number is stated as a fact, and a real one by its median.
    """
    goals, declared = preparer.goals, preparer.program.inputs
    inputs = {name: value for name, value in stated.items() if value is not None}
    for name in tables.keys() & inputs.keys():
        raise Error(f"`{name}` is `learned`, so the Reasoner holds its logits")
    batch.check_names(goals, [*tables, *inputs])

    arrays, keys, scorers = _read_inputs(preparer, kit, inputs)
    shapes = {name: kit.index_shape(declared[name], own.shape) for name, own in arrays.items()}
    facts = _read_facts(preparer, inputs)
    size = batch.common_size(arrays | facts)
    for name, table in tables.items():
        arrays[name] = kit.for_all(table, size)
        shapes[name] = kit.index_shape(declared[name], arrays[name].shape)
    in_order = {name: shapes[name] for name in declared if name in shapes}
    groups = batch.split(goals, size, in_order, lengths, facts, keys)

    numbers, intervals, hidden = None, None, {}
    if unlisted := {n: scorers.pop(n) for n in list(scorers) if declared[n].is_real}:
        groups = with_real_keys(preparer, groups, tuple(unlisted), tuple(scorers))
        listed = Call(size, {}, batch.by_sample(groups, size))
        for name, scorer in unlisted.items():
            arrays[name] = scored(kit, declared[name], scorer, listed.keys(name), ())
    if own_numbers := {n: arrays.pop(n) for n in list(arrays) if declared[n].is_number}:
        reals = {n: own_numbers.pop(n) for n in list(own_numbers) if declared[n].is_real}
        if reals and shares_circuits:
            numbers = GivenNumbers(goals.program, own_numbers)
            found: NumberQuestions = (
                cut := RealQuestions(preparer, numbers, tuple(scorers), reals)
            )
            groups, intervals, hidden = cut.of(groups), cut.intervals, cut.logits()
        else:
            middles = {name: own.middles() for name, own in reals.items()}
            numbers = GivenNumbers(goals.program, own_numbers | middles)
            found = NumberQuestions(preparer, numbers, tuple(scorers), shares_circuits)
            groups = found.of(groups)
        if (tests := found.tests(size)) is not None:
            hidden[TESTS] = kit.of(tests)
    if scorers:
        groups = _with_asked_keys(preparer, groups, tuple(scorers))

    call = Call(size, arrays, batch.by_sample(groups, size), {}, numbers, tuple(scorers), intervals)
    for name, scorer in scorers.items():
        arrays[name] = scored(kit, declared[name], scorer, call.keys(name), arrays.values())
    arrays = {name: arrays[name] for name in declared if name in arrays}
    call = call._replace(arrays=arrays | dict(sorted(hidden.items())))
    return call if observed is None else call._replace(observed=known_classes(kit, call, observed))


def _read_inputs(
    preparer: Preparer, kit: Arrays, inputs: Mapping[str, Any]
) -> tuple[dict[str, Array], dict[str, list[Keys]], dict[str, Any]]:
    """Return the padded arrays, the keys that were listed, and the scorers that have none."""
    arrays, keys, scorers = {}, {}, {}
    for name, declared in preparer.program.inputs.items():
        if (value := inputs.get(name)) is None:
            continue
        if not declared.key_types:
            if isinstance(value, Keyed):
                raise Error(f"`{name}` has no `any` index, so it takes a tensor, not `Keyed`")
            arrays[name] = kit.values(declared, value)
        elif isinstance(value, Keyed):
            read = partial(read_keys, declared, value.keys)
            keys[name] = read_once(preparer.cache, name, value.keys, read)
            if callable(value.logits) and declared.kind != "given":
                arrays[name] = scored(kit, declared, value.logits, keys[name], arrays.values())
            else:
                arrays[name] = padded(kit, declared, value.logits, list(map(len, keys[name])))
        elif callable(value) and declared.kind != "given":
            scorers[name] = value
        else:
            expected = batch.expected_shape(declared)
            raise Error(f"`{name}`: expected {expected}, got {type(value).__name__}")
    return arrays, keys, scorers


def _read_facts(preparer: Preparer, inputs: Mapping[str, Any]) -> dict[str, list[frozenset[Row]]]:
    """A sample's facts are checked together, since they may refer to each other."""
    stated = {name: inputs[name] for name in preparer.program.facts if name in inputs}
    read = partial(facts_of_samples, preparer.program, stated)
    if not (stated and all(isinstance(own, list | tuple) and own for own in stated.values())):
        return read()
    batch.common_size(stated)
    samples = list(zip(*stated.values(), strict=True))
    found = read_once(
        preparer.cache, tuple(stated), samples, lambda: list(zip(*read().values(), strict=True))
    )
    return dict(zip(stated, map(list, zip(*found, strict=True)), strict=True))


def _with_asked_keys(preparer: Preparer, groups: Groups, scorers: tuple[str, ...]) -> Groups:
    found = []
    for question, rows in groups:
        keys = asked_of(preparer, question, scorers).keys if len(rows) else {}
        for name in scorers:
            question = question.with_keys(name, keys.get(name, ()))
        found.append((question, rows))
    return found


def known_classes(
    kit: Arrays, call: Call, stated: object, argument: str = "observed"
) -> dict[str, Array]:
    """Check the classes that a caller knows, and lay them out as the call's arrays are."""
    inputs, known = call.program.inputs, {}
    names = [name for name in call.arrays if name in inputs and inputs[name].kind != "given"]
    for name in stated if call.intervals and isinstance(stated, Mapping) else ():
        if name in inputs and inputs[name].is_real:
            advice = "to learn from measured values, add the distribution's own `log_prob`"
            raise Error(f"`{argument}` takes classes, but `{name}` is a real number; {advice}")
    for name, classes in batch.named_arrays(argument, stated, names).items():
        what, declared = f"`{argument}` of `{name}`", inputs[name]
        if declared.key_types and isinstance(classes, Keyed | list | tuple):
            classes = _padded_classes(kit, what, call, declared, classes)
        known[name] = kit.classes(what, classes)
        wanted = list(call.arrays[name].shape[: 1 + len(declared.axes)])
        if list(known[name].shape) != wanted:
            raise Error(f"{what}: expected the shape {wanted}, got {list(known[name].shape)}")
        if (values := kit.at_hand(known[name])) is not None:
            batch.check_classes(what, declared, values, may_be_unknown=True)
    return known


def _padded_classes(kit: Arrays, what: str, call: Call, declared: Input, stated: Any) -> Array:
    """The classes come by sample, or as `Keyed`."""
    own = call.keys(declared.name)
    if isinstance(stated, Keyed):
        keys = read_keys(declared, stated.keys)
        if len(keys) != len(own):
            raise Error(f"{what}: expected keys for {len(own)} samples, got {len(keys)}")
        classes = _listed_classes(kit, what, stated.logits, keys)
        known = [dict(zip(*pair, strict=False)) for pair in zip(keys, classes, strict=True)]
        for sample, (given, listed) in enumerate(zip(known, own, strict=True)):
            # A key that the rules do not ask a scorer about has no bearing on the answers.
            if declared.name not in call.scorers and (strays := given.keys() - set(listed)):
                raise Error(f"{what}: sample {sample} has no key {to_python(strays.pop())}")
        rows = [[k.get(key, UNKNOWN) for key in o] for k, o in zip(known, own, strict=True)]
    else:
        rows = _listed_classes(kit, what, stated, own)
    width = call.arrays[declared.name].shape[1]
    table = [row[:width] + [UNKNOWN] * (width - len(row)) for row in rows]
    return np.array(table, np.int64).reshape(len(own), width)


def _listed_classes(kit: Arrays, what: str, stated: Any, keys: list[Keys]) -> list[list[int]]:
    rows = [kit.classes(what, row) for row in stated]
    sizes = [len(row) if row.ndim == 1 else -1 for row in rows]
    if len(rows) != len(keys) or any(n < len(own) for n, own in zip(sizes, keys, strict=True)):
        raise Error(f"{what}: expected a class for each key of each of the {len(keys)} samples")
    return [row.tolist() for row in rows]
