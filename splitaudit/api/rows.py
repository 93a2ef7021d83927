"""The rows behind an audit, as tables."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from splitaudit.api.auditing import Examined
from splitaudit.api.pipeline import Study
from splitaudit.errors import AuditError, did_you_mean
from splitaudit.log.clock import Clock
from splitaudit.log.dataset import Dataset
from splitaudit.log.log import Log, labelled
from splitaudit.log.source import EXTRA
from splitaudit.log.split import HoldoutName
from splitaudit.measuring.targets import Targets
from splitaudit.results import Subset


@dataclass(frozen=True)
class Rows:
    study: Study
    examined: Examined

    def table(self, subset: Subset) -> pl.DataFrame:
        prepared, split = self.study.prepared, self.examined.split
        logs: dict[Subset, Log] = {"raw": prepared.raw, "prepared": prepared.log}
        logs |= split.subsets if split else {}
        _require(subset, logs, "subset")
        return _readable(logs[subset].frame(), logs[subset].dataset)

    def targets(self, on: HoldoutName) -> pl.DataFrame:
        _require(on, self.examined.holdouts, "holdout")
        holdout, findings = self.examined.holdouts[on], self.examined.findings
        flags = {id: f.flag for (scope, id), f in findings.items() if scope == on and f.flag}
        dataset = holdout.dataset

        def flagged(targets: Targets) -> pl.DataFrame:
            columns = (pl.Series(id, flag(targets), pl.Boolean) for id, flag in flags.items())
            return labelled(targets.events(), dataset).with_columns(columns)

        return _readable(pl.concat(holdout.each(flagged), how="vertical_relaxed"), dataset)


def _require(
    name: str, known: Mapping[Subset, object] | Mapping[HoldoutName, object], noun: str
) -> None:
    if name not in known:
        advice = did_you_mean(name, known) if known else "Give the config a split."
        raise AuditError(f"This audit has no {noun} {name!r}. {advice}")


def _readable(frame: pl.DataFrame, dataset: Dataset) -> pl.DataFrame:
    """Users in the order of their ids, with real times, and each row's place in its file."""
    frame = frame.sort("user", maintain_order=True)
    position = frame["row"].to_numpy()
    starts = np.cumsum([0, *(file.rows for file in dataset.files[:-1])])
    number = np.searchsorted(starts, position, side="right") - 1
    own = {"user", "item", "time", "file", "row", "rating", "event", "label", "session"}
    extra = {name: name.removeprefix(EXTRA) for name in frame.columns if name.startswith(EXTRA)}
    return frame.select(
        "user",
        "item",
        *([_times(dataset.clock)] if dataset.clock.ordered else []),
        pl.Series("file", [file.path for file in dataset.files]).gather(number),
        pl.Series("row", position - starts.take(number) + 1),
        pl.exclude("user", "item", "time", "row"),
    ).rename({long: short for long, short in extra.items() if short not in own})


def _times(clock: Clock) -> pl.Expr:
    ticks = pl.col("time")
    if not clock.dated:
        return ticks if clock.per_second == 1 else ticks / clock.per_second
    fine = clock.per_second > 10**6
    ticks = ticks * ((10**9 if fine else 10**6) // clock.per_second)
    return ticks.cast(pl.Datetime("ns" if fine else "us", "UTC")).dt.convert_time_zone(clock.zone)
