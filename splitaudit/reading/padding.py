"""Finds the id that pads lists of items, and where each list's real items lie.

A column of lengths settles which cells are padding. Without one, -1 and marks such as `[PAD]` are
padding at either end of any list. But 0 and the largest id may be real items, and may be repeated,
so they are padding only where they fill lists up to one length, far more often than chance would.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, bounds_of
from splitaudit.data.schema import Padding

MARKS = ("-1", "[PAD]", "<pad>", "<PAD>", "[pad]")
_MISSING = "NaN"
_BOTH = _FIRST, _LAST = 0, -1
_MANY = 20
_MOST_WIDTHS = 3  # One for each subset.

Batches = Callable[[], Iterable[pl.DataFrame]]
"""Reads all lists, as the column `items`, with any `length` and any `target` beside them."""


@dataclass(frozen=True)
class PaddingRule:
    """`id` is padding at these `ends` (0 and -1) of the lists of these `widths`, or of any.

    With `by_length`, it is so only beyond a list's length. A model needs one step at least, so a
    list of nothing but padding may have the length 1: `blank_lists` says that those are empty.
    """

    id: str
    ends: tuple[int, ...]
    widths: tuple[int, ...] = ()
    by_length: bool = False
    blank_lists: bool = False

    def matches(self, cells: pl.Series) -> Array:
        """Which of the cells are the padding id."""
        if self.id == _MISSING:
            return _are_missing(cells).to_numpy()
        own = pl.Series([self.id]).cast(cells.dtype, strict=False)[0] if len(cells) else None
        return np.zeros(len(cells), bool) if own is None else cells.eq_missing(own).to_numpy()

    def spans(self, rows: pl.DataFrame) -> tuple[Array, Array]:
        """Where each list's real items begin, and how many they are."""
        widths = widths_of(rows["items"])
        stops = np.cumsum(widths)
        real = np.flatnonzero(~self.matches(cells_of(rows["items"])))
        real = np.concatenate([[-1], real, stops[-1:]])
        lead = np.minimum(real[np.searchsorted(real, stops - widths)] - (stops - widths), widths)
        trail = np.minimum(stops - 1 - real[np.searchsorted(real, stops) - 1], widths)
        most = widths * np.isin(widths, self.widths) if self.widths else widths
        if self.by_length and "length" in rows.columns:
            most = np.maximum(widths - rows["length"].fill_null(2**62).to_numpy(), 0)
            most = np.where(self.blank_lists & (lead == widths) & (most > 0), widths, most)
        lead = np.minimum(lead, most) * (_FIRST in self.ends)
        trail = np.minimum(trail, most - lead) * (_LAST in self.ends)
        return lead, widths - lead - trail


def find_padding(
    subsets: Sequence[Batches], tables: int
) -> tuple[list[PaddingRule | None], list[Padding]]:
    """The rule for each subset's padding, if any, and what the rules leave out of each id.

    One rule usually holds for all. But a subset whose lists have one width, and which that rule
    leaves whole, may be padded in its own way: at the other end, with another id, or by one cell.
    """
    seen = _Ends()
    widths = [{width for rows in batches() for width in seen.add(rows)} for batches in subsets]
    shared = _tested(seen, lambda: chain.from_iterable(own() for own in subsets), tables)
    rules = [shared and shared[0]] * len(subsets)
    by_one_cell = {}
    for n, batches in enumerate(subsets):
        if len(widths[n]) != 1 or widths[n] == {1} or seen.lengths_fit:
            continue
        if shared and _applied(shared[0], batches)[1] >= _MANY:
            continue
        own = _Ends(least=seen.least, greatest=seen.greatest)
        for rows in batches():
            own.add(rows)
        if len(subsets) > 1 and (found := _tested(own, batches, 1)):
            rules[n] = found[0]
        elif rule := _by_one_cell(batches, min(widths[n]), seen.greatest):
            by_one_cell[n] = rule
    # One cell is weak evidence, so its id must be an item nowhere.
    tried = [by_one_cell.get(n, rule) for n, rule in enumerate(rules)]
    if by_one_cell and not any(padding.as_item for padding in _left_out(tried, subsets)):
        rules = tried
    if shared and set(rules) == {shared[0]}:
        return rules, [shared[1]]
    return rules, _left_out(rules, subsets)


def _left_out(rules: Sequence[PaddingRule | None], subsets: Sequence[Batches]) -> list[Padding]:
    """For each id that the rules have, its cells of padding and as an item in all subsets."""
    found = []
    for id in dict.fromkeys(rule.id for rule in rules if rule):
        counts = [
            _applied(rule if rule and rule.id == id else PaddingRule(id, ends=()), batches)[0]
            for rule, batches in zip(rules, subsets, strict=True)
        ]
        found.append(Padding(id, sum(c.cells for c in counts), sum(c.as_item for c in counts)))
    return [padding for padding in found if padding.cells]


def _by_one_cell(batches: Batches, width: int, greatest: int) -> PaddingRule | None:
    """A rule for 0 or the largest id, if many lists have it at one end and sorting is not why."""
    for descending in False, True:
        numbers = (rows["items"].cast(pl.List(pl.Int64), strict=False) for rows in batches())
        if all((own.list.sort(descending=descending) == own).all() for own in numbers):
            return None
    rules = (PaddingRule(id, (end,), (width,)) for id in ("0", str(greatest)) for end in _BOTH)
    return next((rule for rule in rules if _applied(rule, batches)[1] >= _MANY), None)


def _tested(seen: "_Ends", batches: Batches, tables: int) -> tuple[PaddingRule, Padding] | None:
    """The likeliest rule for the lists of so many tables, unless chance could explain it."""
    if (rule := seen.rule()) is None:
        return None
    padding, padded = _applied(rule, batches)
    if rule.blank_lists and padding.as_item:
        rule = replace(rule, blank_lists=False)
        padding, padded = _applied(rule, batches)
    if rule.widths:
        # A real item would end a list about as often as it stands in any other one place.
        by_chance = 4 * padding.as_item / (min(rule.widths) - 1)
        filled_up = len(rule.widths) <= tables and min(seen.widths) == min(rule.widths)
        enough = min(_MANY, max(2, seen.widths.total() / _MANY)) if filled_up else _MANY
        if padded < enough + by_chance:
            return None
    return (rule, padding) if padding.cells else None


def as_lists(cells: pl.Series, lengths: Array) -> pl.Series:
    """The cells cut into consecutive lists of these lengths."""
    import pyarrow

    offsets = bounds_of(lengths)
    bounds = pl.Series(offsets).to_arrow()  # Given a NumPy array, PyArrow would import pandas.
    lists = pyarrow.LargeListArray.from_arrays(bounds, cells.to_arrow())
    # Given the array alone, Polars 1.35 misreads its texts.
    return pl.DataFrame(pyarrow.Table.from_arrays([lists], ["lists"])).to_series().alias("")


def cells_of(lists: pl.Series) -> pl.Series:
    """The cells of all the lists, end to end."""
    # Releases of Polars differ on empty lists, and some warn of that on any call of `explode`.
    filled = lists.filter(lists.list.len() > 0).to_frame("lists")
    return filled.select(pl.sql_expr("UNNEST(lists)").alias(lists.name)).to_series()


def exploded(rows: pl.DataFrame, *listed: str) -> pl.DataFrame:
    """A row for each cell of the `listed` columns, whose lists are equally long in any one row."""
    each = np.repeat(np.arange(rows.height, dtype=np.uint32), widths_of(rows[listed[0]]))
    return pl.DataFrame([cells_of(c) if c.name in listed else c.gather(each) for c in rows])


def widths_of(lists: pl.Series) -> Array:
    """The number of cells in each list."""
    return lists.list.len().fill_null(0).cast(pl.Int64).to_numpy()


def _are_missing(cells: pl.Series) -> pl.Series:
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_null()


def _applied(rule: PaddingRule, batches: Batches) -> tuple[Padding, int]:
    """What the rule leaves out, and from how many lists that also hold real items."""
    cells = occurrences = padded = 0
    for rows in batches():
        kept = rule.spans(rows)[1]
        cut = widths_of(rows["items"]) - kept
        cells, padded = cells + int(cut.sum()), padded + int(np.count_nonzero(cut * kept))
        for ids in cells_of(rows["items"]), rows.get_column("target", default=pl.Series()):
            occurrences += int(rule.matches(cells_of(ids) if ids.dtype == pl.List else ids).sum())
    return Padding(rule.id, cells, 0 if rule.id == _MISSING else occurrences - cells), padded


@dataclass
class _Ends:
    """What stands at the ends of all lists.

    Attributes:
        widths: The number of lists of each width, other than 0.
        runs: For an id and an end, the widths of the lists that have it twice or more there.
        beyond: For an end, some of the ids there in lists that are wider than their length.
        lengths_fit: Whether no list is narrower than its length. None if there are no lengths.
    """

    widths: Counter[int] = field(default_factory=Counter)
    marks: set[str] = field(default_factory=set)
    runs: dict[tuple[str, int], Counter[int]] = field(default_factory=dict)
    beyond: dict[int, set[str]] = field(default_factory=lambda: {_FIRST: set(), _LAST: set()})
    lengths_fit: bool | None = None
    least: int = 0
    greatest: int = 0

    def add(self, rows: pl.DataFrame) -> list[int]:
        """Takes in a batch of lists, and returns the widths that they have."""
        rows = rows.with_columns(width=pl.col("items").list.len()).filter(pl.col("width") > 0)
        lists, widths = rows["items"], rows["width"]
        self.widths.update(dict(widths.value_counts().iter_rows()))
        numbers = cells_of(lists).cast(pl.Int64, strict=False)
        numbers = numbers.extend_constant(self.least, 1).extend_constant(self.greatest, 1)
        self.least, self.greatest = numbers.min(), numbers.max()  # type: ignore[assignment]
        for end, next_to in (_FIRST, 1), (_LAST, -2):
            ids = lists.list.get(end)
            neighbours = lists.list.get(next_to, null_on_oob=True)
            twice = ids == neighbours
            if (_are_missing(ids) & _are_missing(neighbours) & (widths > 1)).any():
                self.marks.add(_MISSING)
            ids = (ids.cast(pl.Int64, strict=False) if ids.dtype.is_float() else ids).cast(
                pl.String
            )
            self.marks.update(ids.filter(ids.is_in(MARKS)).unique())
            for id in "0", str(self.greatest):
                if len(own := widths.filter(twice & (ids == id))):
                    self.runs.setdefault((id, end), Counter()).update(own.to_list())
            if "length" in rows.columns:
                self.beyond[end].update(ids.filter(widths > rows["length"]).unique().head(2))
                self.lengths_fit = (
                    self.lengths_fit is not False and (widths >= rows["length"]).all()
                )
        return widths.unique().to_list()

    def rule(self) -> PaddingRule | None:
        """The likeliest rule. One with `widths` has yet to be tested against chance."""
        usual = ("0", str(self.greatest))
        if self.lengths_fit:
            ends = [
                (min(ids), end) for end, ids in self.beyond.items() if len(ids) == 1 and all(ids)
            ]
            if ends:
                id, end = max(ends, key=lambda own: (own[0] in (*MARKS, *usual), own[1] == _LAST))
                return PaddingRule(id, (end,), by_length=True, blank_lists=True)
            if not any(self.beyond.values()):
                usual = ("", "")
        if marks := self.marks - ({"-1"} if self.least < -1 else set()):
            return PaddingRule(min(marks), _BOTH)
        runs = {key: own for key, own in self.runs.items() if key[0] in usual}
        if not runs:
            return None
        (id, end), widths = max(
            runs.items(), key=lambda item: (item[1].total(), item[0][1] == _LAST)
        )
        # Padding gives lists one width. A few others may end in a real item that has its id.
        main = [w for w, lists in widths.most_common(_MOST_WIDTHS) if lists * 50 > widths.total()]
        if sum(widths[width] for width in main) < 0.9 * widths.total():
            return None
        return PaddingRule(id, (end,), tuple(main))
