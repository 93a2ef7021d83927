"""The commented config that `splitaudit init` writes for a log."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from splitaudit.data.schema import REQUIRED, Source
from splitaudit.errors import InputError
from splitaudit.phrases import percent
from splitaudit.reading.layouts.splits import is_split, open_log_or_split, open_split
from splitaudit.reading.options import NONE, DataOptions

_ROWS_TRIED = 5_000_000
_CORE = 5
_WORTH_KEEPING = 0.5  # Of the events, after the core step.
_MOST_ROUNDS = 50
_COMMENTS = {
    "time": "none: file order is the order",
    "time_unit": "s, ms, us, ns, excel or counter",
    "time_zone": "of times that name none, and of days in the report",
}


def starter_config(data: Any, options: DataOptions) -> str:
    """YAML that fits the data, with the guesses written out for the user to check."""
    source = (open_split if is_split(data) else open_log_or_split)(data, options)
    if source.parts[0].subset:
        heading = "# The data is a finished split, so only how to read it is configured."
        return "\n".join([heading, *_data_section(source, options), ""])
    heading = "# Check what was guessed below, then run: splitaudit report DATA --config THIS_FILE"
    if source.schema.absent_ids or _has_negatives(source):
        return "\n".join([heading, "", *_data_section(source, options), "", *_ctr(source), ""])
    rows = _first_rows(source)
    events = rows.drop_nulls()
    if events.is_empty():
        raise InputError(
            f"No row of {source.parts[0].name} has a user, an item and a time. "
            "Name the right columns with --user, --item and --time."
        )
    kept = _k_core(events)
    filtered = kept.height >= _WORTH_KEEPING * events.height
    sections = [
        [*_data_section(source, options), *_anonymous_comment(source, rows)],
        _preprocess_section(kept.height / events.height, filtered),
        _split_section(kept if filtered else events, source),
        ["seed: 0"],
    ]
    return "\n\n".join([heading, *map("\n".join, sections)]) + "\n"


def _data_section(source: Source, options: DataOptions) -> Iterator[str]:
    """The lines of the `data` section: the options that differ from their defaults."""
    yield "data:"
    defaults = DataOptions().model_dump(mode="json")
    for key, value in source.resolved.items():
        # Features stay unlisted, so that a column which is added later is checked too.
        needless = (value in (NONE, []) and key not in REQUIRED) or key == "features"
        needless &= getattr(options, key) is None
        if value != defaults[key] and not needless:
            comment = f"  # {_COMMENTS[key]}" if key in _COMMENTS else ""
            yield f"  {key}: {_yaml_scalar(value)}{comment}"


def _yaml_scalar(value: object) -> str:
    """The value as YAML. JSON's quotes keep a column called `no` or `1e3` as text."""
    special = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_/]*", value):
        return json.dumps(value) if value.lower() in special else value
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)


def _anonymous_comment(source: Source, rows: pl.DataFrame) -> Iterator[str]:
    """Comment lines that warn if many rows have no user."""
    share, session = rows["user"].null_count() / rows.height, source.resolved["session"]
    if share > 0.1:
        yield f"  # {percent(share)} of the rows have no user, and are left out."
        if session not in (NONE, None):
            yield f"  # To audit sessions instead, write user: {_yaml_scalar(session)}"


def _preprocess_section(share: float, filtered: bool) -> list[str]:
    """The lines of a k-core step that keeps `share` of the events; comments unless `filtered`."""
    step = f"- {{step: core, users: {_CORE}, items: {_CORE}}}"
    what = f"Dropping users and items with fewer than {_CORE} events"
    if filtered:
        return [f"# {what} keeps about {percent(share)} of the events.", "preprocess:", f"  {step}"]
    left = f"only about {percent(share)} of the events" if share else "nothing"
    return [f"# {what} would leave {left}, so it is off.", "# preprocess:", f"#   {step}"]


def _split_section(events: pl.DataFrame, source: Source) -> list[str]:
    """The lines of a global time split, or of leave-one-out where there are no times."""
    if not source.clock.ordered or events["time"].n_unique() < 2:
        return [
            "# No times tell the past from the future, so each user's last event is held out.",
            "split:",
            "  strategy: leave_one_out",
        ]
    return [
        "# All users are cut at one moment, so that the model never trains on the future.",
        "split:",
        "  strategy: global_time",
        f"  quantile: {_quantile(events['time'])}  # the share of events before the cut",
        "  validation: by_time  # or by_user, last_train_item, none",
        _target_line(events),
    ]


def _has_negatives(source: Source) -> bool:
    """Whether any row has label 0. It reads no further than the first that does."""
    batches = (batch for part in source.parts for batch in part.batches())
    return source.schema.has_labels and any(
        not (b["label"].fill_null(0) > 0).all() for b in batches
    )


def _ctr(source: Source) -> list[str]:
    """The lines of a split of impressions: the preset, or a random split where it needs times."""
    if not source.clock.ordered:
        return ["# No times tell the past from the future.", "split:", "  strategy: random"]
    return [
        "# The rows are impressions, so all are kept and cut at one moment, for a click model.",
        "# To predict each user's next click instead, extend gts.",
        "extends: ctr",
    ]


def _target_line(events: pl.DataFrame) -> str:
    if events["user"].n_unique() > 0.9 * events.height:
        return "  target: all  # most users have one event, and so no history for a single target"
    return "  target: last  # or first, random, all, successive"


def _quantile(times: pl.Series) -> float:
    """The latest round quantile that leaves events after the cut.

    Equal times are never divided, so a busy last day can leave nothing after a late cut.
    """
    before_last = (times < times.max()).sum() / len(times)
    return next((q for q in (0.9, 0.8, 0.7, 0.6, 0.5, 0.3) if q <= before_last), 0.1)


def _first_rows(source: Source) -> pl.DataFrame:
    """The log's first rows, with ids as hashes, which are small and do for an estimate."""
    labels = pl.col("user", "item")
    hashed = pl.when(labels.is_not_null()).then(labels.cast(pl.String).hash())
    batches, rows = [], 0
    for batch in (batch for part in source.parts for batch in part.batches()):
        batches.append(batch.select(hashed, "^time$"))
        if (rows := rows + batch.height) >= _ROWS_TRIED:
            break
    return pl.concat(batches)


def _k_core(events: pl.DataFrame) -> pl.DataFrame:
    """The events of the k-core, or none if it takes too many rounds to find.

    The core of the first rows lies within that of the whole log, so the step leaves no less.
    """
    for _ in range(_MOST_ROUNDS):
        kept = events.filter(pl.len().over("user") >= _CORE, pl.len().over("item") >= _CORE)
        if kept.height == events.height:
            return kept
        events = kept
    return events.clear()
