"""Finds the names that a word is one slip of the keyboard from."""

import re
from collections.abc import Iterable

from .._values import Value

_MOST_NAMES = 20_000


class NearNames:
    """Two such names are the same once a letter is left out of one or both."""

    def __init__(self, values: Iterable[Value]) -> None:
        self._by_remainder: dict[str, list[str]] = {}
        names = [value for value in values if isinstance(value, str)]
        for name in sorted(names) if len(names) <= _MOST_NAMES else ():
            for remainder in _remainders(name):
                self._by_remainder.setdefault(remainder, []).append(name)

    def near(self, word: str) -> list[str]:
        found = (name for each in _remainders(word) for name in self._by_remainder.get(each, ()))
        return [name for name in dict.fromkeys(found) if _is_slip(word, name)]


def _remainders(word: str) -> list[str]:
    word = word[:80].casefold()
    cuts = (cut for cut, letter in enumerate(word) if not letter.isdigit())  # a digit is no slip
    return [word, *(word[:cut] + word[cut + 1 :] for cut in cuts)]


def _is_slip(one: str, other: str) -> bool:
    """One letter is lost, added, changed or out of order, but not as in `row1` and `row2`."""
    short, long = sorted((one.casefold(), other.casefold()), key=len)
    if short == long:
        return one != other and len(long) > 1
    at = next((n for n, (a, b) in enumerate(zip(short, long, strict=False)) if a != b), len(short))
    starts_word = not long[at - 1 : at].isalpha()
    if len(long) < 4 or (starts_word and long[at] != "_") or re.search(r"\d", long[at : at + 2]):
        return False
    if len(short) < len(long):
        return short[at:] == long[at + 1 :]
    if short[at + 1 :] == long[at + 1 :]:  # as in `john` and `joan`, or `lessor` and `lessee`
        return len(long) > 4 and long[at + 1 : at + 2].isalpha() and short[at].isalpha()
    return short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]
