"""Opens a split and its full log, and keeps them as two data sets if only the log has times."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import field, replace
from functools import partial
from typing import Any

from splitaudit.data.schema import OPTIONAL, Source
from splitaudit.engines.loading import Engine
from splitaudit.engines.local import too_large
from splitaudit.errors import ConfigError, InputError
from splitaudit.reading.layouts.splits import open_split
from splitaudit.reading.options import DataOptions
from splitaudit.reading.sources import open_log
from splitaudit.structs import struct

# The measured peak, rounded up, for each row of the log and of the split.
_BYTES_PER_ROW = 110
_OF_TIMES = ("time", "time_unit", "time_format", "order_by")
_WITHOUT_DATING = "leave the log out to audit the split without times"


@struct
class UndatedSplit(Source):
    """A full log and a split that is to be dated from it, as one source.

    The log's parts come first. The schema and clock are the log's; `split_alone` has the split's.
    """

    split_alone: Source = field(kw_only=True)

    @property
    def log(self) -> Source:
        return replace(self, parts=[part for part in self.parts if part.subset == "raw"])

    @property
    def split(self) -> Source:
        return replace(self.split_alone, parts=self.parts[len(self.log.parts) :])

    def require_room(self, engine: Engine) -> None:
        """Raises unless the pairs of both fit in this machine's memory, where dating needs them."""
        if not (budget := engine.budget_for(self)):
            raise ConfigError(
                "A split is dated from its log in one machine's memory, and not on Spark. "
                f"Give files to the local engine, or {_WITHOUT_DATING}."
            )
        rows = sum(part.rows for part in self.parts)
        if rows * _BYTES_PER_ROW > budget.working:
            what = f"Dating the split holds its rows and the log's, about {rows:,}, all at once"
            raise too_large(what, rows * _BYTES_PER_ROW, budget, f", or {_WITHOUT_DATING}")


def open_beside_log(
    files: Any,
    data: Any,
    options: DataOptions,
    step_columns: Sequence[str],
    columns: Sequence[str],
    declared: Sequence[str],
) -> Source:
    """Opens the split in `files` and the log in `data`, with `step_columns` of the log too."""
    split = next(_readings(files, options, columns, declared), None)
    both = sorted({*step_columns, *columns})
    together = partial(open_split, files, options, log=data, columns=both, declared=declared)
    if not split or split.clock.dated:
        return together()
    try:
        log = open_log(data, options, columns=step_columns, declared=declared)
    except InputError:
        with suppress(InputError):  # Beside a split, a log need not say that it has no times.
            return together()
        raise
    has_more = log.clock.dated if split.clock.ordered else log.clock.ordered
    return _joined(log, split, options) if has_more else together()


def _readings(
    files: Any, options: DataOptions, columns: Sequence[str], declared: Sequence[str]
) -> Iterator[Source]:
    """Each way in which the split opens: under all options first, and then under ever fewer.

    An option such as `--time` may be meant for the log alone, and name no column of the split.
    """
    untimed = options.model_copy(update=dict.fromkeys(_OF_TIMES))
    ids_alone = untimed.model_copy(update=dict.fromkeys([*OPTIONAL, "features"]) | {"segments": ()})
    for own in dict.fromkeys([options, untimed, ids_alone, DataOptions(missing=options.missing)]):
        with suppress(InputError):
            yield open_split(files, own, columns=columns, declared=declared)


def _joined(log: Source, split: Source, options: DataOptions) -> UndatedSplit:
    """The log and the split as one source.

    Of the guessed options it records only those that suit both, so that a rerun reads the same.
    """
    # The log's unit would turn the split's counter into dates.
    of_log_alone = ("event", *(() if split.clock.ordered else _OF_TIMES))
    resolved = options.model_dump(mode="json") | {
        key: value
        for key, value in log.resolved.items()
        if key in of_log_alone or value == split.resolved.get(key)
    }
    outdated = ("no times", "Times are a counter")
    notes = [*log.notes, *(note for note in split.notes if not any(w in note for w in outdated))]
    joined = replace(
        split,
        parts=[*(replace(part, subset="raw") for part in log.parts), *split.parts],
        schema=log.schema,
        clock=log.clock,
        resolved=resolved,
        notes=[*dict.fromkeys(notes)],
        cautions=[*log.cautions, *split.cautions],
        unread_files=[*dict.fromkeys([*log.unread_files, *split.unread_files])],
        unread_columns=[*dict.fromkeys([*log.unread_columns, *split.unread_columns])],
    )
    return UndatedSplit(**vars(joined), split_alone=split)
