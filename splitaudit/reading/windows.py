"""Places sliding windows back on the sequence that they were cut from."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import pairwise

Window = tuple[str, ...]
"""A history of the greatest length that the files keep, and then its target."""


class Timeline:
    """What is known so far of one user's sequence."""

    def __init__(self, items: Sequence[str]) -> None:
        self._items = list(items)
        self._starts: dict[Window, int] = {}
        self._indexed = 0

    def place(self, window: Window) -> int:
        """The position of the window's first item. What is new in it extends the sequence."""
        start = self._start_of(window[:-1])
        self._items += window[len(self._items) - start :]
        return start

    def place_all(self, windows: Sequence[Window]) -> list[int]:
        """As `place`, for windows that overlap one another and come in any order."""
        starts = [0] * len(windows)
        for index in self._chained(windows):
            starts[index] = self.place(windows[index])
        return starts

    def _chained(self, windows: Sequence[Window]) -> Iterator[int]:
        """Each window after the one that leads to it. File order settles any doubt."""
        forward = sum(a[1:] == b[:-1] for a, b in pairwise(windows))
        backward = sum(b[1:] == a[:-1] for a, b in pairwise(windows))
        waiting: dict[Window, deque[int]] = {}
        for index in range(len(windows))[:: 1 if forward >= backward else -1]:
            waiting.setdefault(windows[index][:-1], deque()).append(index)
        led_to = Counter(window[1:] for window in windows)
        firsts = deque(
            sorted(waiting, key=lambda history: len(waiting[history]) <= led_to[history])
        )
        for _ in windows:
            following = waiting.get(tuple(self._items[1 - len(windows[0]) :]))
            while not following:
                following = waiting[firsts[0]] or waiting[firsts.popleft()]
            yield following.popleft()

    def _start_of(self, history: Window) -> int:
        """At the end if it fits there, else where it last occurred, else overlapping the end."""
        items, length = self._items, len(history)
        if tuple(items[-length:]) == history:
            return len(items) - length
        for start in range(self._indexed, len(items) - length + 1):
            self._starts[tuple(items[start : start + length])] = start
            self._indexed = start + 1
        if history in self._starts:
            return self._starts[history]
        starts = range(max(len(items) - length + 1, 0), len(items) + 1)
        return next(s for s in starts if tuple(items[s:]) == history[: len(items) - s])
