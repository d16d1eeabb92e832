"""Calls the Python functions that rules declare, once for each distinct argument."""

from collections.abc import Callable

from .._diagnostics import Error
from .._values import Row, Value, from_python, show_atom, to_python

_MAX_REMEMBERED = 2_000_000


class FunctionError(Exception):
    """A call went wrong. The grounder adds the rule's place."""


class Function(dict[Row, Value | None]):
    """Maps arguments to the result, or to None where the instance is dropped."""

    def __init__(self, name: str, arity: int, code: Callable[..., object] | None) -> None:
        self.name, self.arity, self.code = name, arity, code
        self.drops_if_missing = False

    def __missing__(self, arguments: Row) -> Value | None:
        if self.code is None:
            if self.drops_if_missing:
                return None
            advice = f'pass `functions={{"{self.name}": ...}}` to `load`, or use --functions'
            raise FunctionError(f"the function `{self.name}` was not given; {advice}")
        try:
            result = self.code(*map(to_python, arguments))
        except Exception as error:
            raise FunctionError(f"{self._call(arguments)} raised {error!r:.200}") from error
        try:
            value = None if result is None else from_python(result)
        except Error as error:
            raise FunctionError(f"in the result of {self._call(arguments)}, {error}") from None
        except ValueError:
            expected = "expected a finite number, a str, a bool, a date, a tuple, a Term or None"
            raise FunctionError(
                f"{self._call(arguments)} returned {result!r:.80}; {expected}"
            ) from None
        if len(self) >= _MAX_REMEMBERED:
            self.clear()
        self[arguments] = value
        return value

    def _call(self, arguments: Row) -> str:
        return f"`{show_atom(self.name, arguments)[:200]}`"
