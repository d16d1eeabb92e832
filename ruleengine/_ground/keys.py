"""Numbers the distinct rows of some integer columns, and finds them again, many at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .codes import Column

Places = NDArray[Any]  # row numbers
CHUNK = 1 << 15  # rows at a time, so that the arrays in use stay in the processor's cache
_GOLDEN, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
# Each possible row gets a slot of its own, if that takes no more than this many.
_DIRECT_SLOTS, _DIRECT_SLOTS_PER_ROW = 1 << 16, 16
_EMPTY = -1


class Keys:
    """A hash table with linear probing. Rows are numbered in the order of their first insertion."""

    def __init__(self, arity: int) -> None:
        self.count = 0
        self._store = [np.empty(0, np.int64)] * arity
        self._slots = np.empty(0, np.int32)  # the number of a row, or _EMPTY
        self._placed = 0  # `append` leaves its rows out of the slots until they are needed
        self._box: list[range] | None = None  # where each row has its own slot, the codes' ranges

    @property
    def columns(self) -> list[Column]:
        return [column[: self.count] for column in self._store]

    def append(self, columns: Sequence[Column], size: int) -> None:
        """Add rows that are known to be distinct and new."""
        self._write(columns, size)
        self.count += size

    def find(self, columns: Sequence[Column], size: int) -> Places:
        """Return each row's number, or -1."""
        self._prepare([], 0)
        if self._box is not None:
            return self._find_directly(self._box, columns, size)
        slots = self._home(columns, size)
        found = self._slots.take(slots)
        pending = np.flatnonzero(found != _EMPTY)
        owners, slots = found.take(pending), slots.take(pending)
        while len(pending):
            others = np.flatnonzero(self._differ(owners, [c.take(pending) for c in columns]))
            pending, slots = pending.take(others), (slots.take(others) + 1) & (len(self._slots) - 1)
            found[pending] = owners = self._slots.take(slots)
            taken = np.flatnonzero(owners != _EMPTY)
            pending, slots, owners = pending.take(taken), slots.take(taken), owners.take(taken)
        return found

    def insert(self, columns: Sequence[Column], size: int) -> tuple[Places, Places]:
        """Return each row's number, and the places of those that were new."""
        self._prepare(columns, size)
        first = self.count
        if self._box is None:
            self._write(columns, size)  # so that rows of this call can be compared with each other
        numbers, slots = self._claim(columns, size, first)
        late = np.flatnonzero(numbers >= first)
        new = late[numbers.take(late) == late + first]
        if len(new):
            self._slots[slots.take(new)] = np.arange(first, first + len(new), dtype=np.int32)
            numbers[late] = self._slots.take(slots.take(late))
            self.append([column.take(new) for column in columns], len(new))
            self._placed = self.count
        return numbers, new

    def drop_slots(self) -> None:
        self._slots, self._placed = np.empty(0, np.int32), 0

    def _write(self, columns: Sequence[Column], size: int) -> None:
        end = self.count + size
        for place, column in enumerate(columns):
            self._store[place] = with_room(self._store[place], self.count, end)
            self._store[place][self.count : end] = column

    def _claim(self, columns: Sequence[Column], size: int, first: int) -> tuple[Places, Places]:
        """Give each row a slot, shared with its equals. A free one gets `first` plus its place.

        Return what is in each row's slot, and that slot.
        """
        slots = self._home(columns, size)
        numbers = self._take_free(slots, None, first)
        if self._box is not None:
            return numbers, slots
        pending = np.flatnonzero(self._differ(numbers, columns))
        while len(pending):
            slots[pending] = tried = (slots.take(pending) + 1) & (len(self._slots) - 1)
            numbers[pending] = owners = self._take_free(tried, pending, first)
            pending = pending[self._differ(owners, [column.take(pending) for column in columns])]
        return numbers, slots

    def _take_free(self, slots: Places, places: Places | None, first: int) -> Places:
        owners = self._slots.take(slots)
        # Backwards, since the last write to a slot stays and the first row is to have it.
        free = np.flatnonzero(owners == _EMPTY)[::-1]
        if len(free):
            wanted = slots.take(free)
            self._slots[wanted] = (free if places is None else places.take(free)) + first
            owners[free] = self._slots.take(wanted)
        return owners

    def _differ(self, owners: Places, columns: Sequence[Column]) -> NDArray[np.bool_]:
        owners = owners.astype(np.intp)
        differ: NDArray[np.bool_] = self._store[0].take(owners) != columns[0]
        for stored, column in zip(self._store[1:], columns[1:], strict=True):
            differ |= stored.take(owners) != column
        return differ

    def _home(self, columns: Sequence[Column], size: int) -> Column:
        if not columns:
            return np.zeros(size, np.int64)
        if self._box is not None:
            slots = columns[0] - self._box[0].start
            for column, codes in zip(columns[1:], self._box[1:], strict=True):
                slots *= len(codes)
                slots += column
                slots -= codes.start
            return slots
        mixed = columns[0].view(np.uint64) * _GOLDEN
        for column in columns[1:]:
            mixed ^= mixed >> _HALF
            mixed += column.view(np.uint64)
            mixed *= _GOLDEN
        mixed >>= np.uint64(65 - len(self._slots).bit_length())
        return mixed.view(np.int64)

    def _find_directly(self, box: list[range], columns: Sequence[Column], size: int) -> Places:
        found = self._slots.take(self._home(columns, size), mode="clip")
        for column, codes in zip(columns, box, strict=True):
            found[(column - codes.start).view(np.uint64) >= len(codes)] = _EMPTY
        return found

    def _prepare(self, columns: Sequence[Column], size: int) -> None:
        """Put every stored row in a slot, and make room for these."""
        unplaced = [column[self._placed : self.count] for column in self._store]
        if not self._has_room(columns if size else [], unplaced, size):
            self._rebuild(columns if size else [], size)
        for start in range(self._placed, self.count, CHUNK):
            end = min(start + CHUNK, self.count)
            self._claim([column[start:end] for column in self._store], end - start, start)
        self._placed = self.count

    def _has_room(self, columns: Sequence[Column], unplaced: Sequence[Column], size: int) -> bool:
        if self._box is None or not len(self._slots):
            return 2 * (self.count + size) < len(self._slots)
        return all(
            codes.start <= column.min() and column.max() < codes.stop
            for new in (columns, unplaced)
            for column, codes in zip(new, self._box, strict=False)
            if len(column)
        )

    def _rebuild(self, columns: Sequence[Column], size: int) -> None:
        rows, box = self.count + size, []
        for place, stored in enumerate(self.columns):
            parts = [part for part in (stored, *columns[place : place + 1]) if len(part)]
            low = min((int(part.min()) for part in parts), default=0)
            high = max((int(part.max()) for part in parts), default=0) + 1
            if self._box is not None and len(old := self._box[place]):
                # Room to spare on the side where the codes grow, or this would come every round.
                low = min(low, old.start - len(old) // 2) if low < old.start else old.start
                high = max(high, old.stop + len(old) // 2) if high > old.stop else old.stop
            box.append(range(low, high))
        span = math.prod(codes.stop - codes.start for codes in box)
        self._box = box if span <= max(_DIRECT_SLOTS, _DIRECT_SLOTS_PER_ROW * rows) else None
        slots = span if self._box is not None else 1 << (4 * rows).bit_length()
        self._slots, self._placed = np.full(slots, _EMPTY, np.int32), 0


def with_room(array: NDArray[Any], used: int, wanted: int) -> NDArray[Any]:
    """Return an array of at least the wanted length that starts with the used part of this one."""
    if wanted <= len(array):
        return array
    larger = np.empty(max(wanted, 2 * used), array.dtype)
    larger[:used] = array[:used]
    return larger


def distinct(numbers: NDArray[Any]) -> NDArray[Any]:
    """As `np.unique`, which is several times slower on integers."""
    rising = np.sort(numbers)
    return np.concatenate([rising[:1], rising[1:][rising[1:] != rising[:-1]]])


def chunks(size: int) -> Iterator[slice]:
    return (slice(start, min(start + CHUNK, size)) for start in range(0, size, CHUNK))


def spread(starts: Column, counts: Column) -> Iterator[tuple[Places, Column]]:
    """Yield, in chunks, each place `count` times, beside the numbers from its `start` on."""
    ends = np.cumsum(counts)
    total = int(ends[-1]) if len(ends) else 0
    shifts = starts - (ends - counts)
    for part in chunks(total):
        if total <= CHUNK:
            places = np.arange(len(counts)).repeat(counts)
        else:
            low, high = ends.searchsorted([part.start, part.stop - 1], "right").tolist()
            own = counts[low : high + 1].copy()
            own[0] = ends[low] - part.start
            own[-1] -= ends[high] - part.stop
            places = np.arange(low, high + 1).repeat(own)
        numbers = shifts.take(places)
        numbers += np.arange(part.start, part.stop)
        yield places, numbers
