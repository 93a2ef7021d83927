"""Gives the checks of segments and of the newest data what they need from the config."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.measuring.newest import NewestData
from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.segments import HOUR, WEEKDAY, TrafficMix
from splitaudit.config.schema import Config
from splitaudit.data.hashing import checksums, format_fingerprint, id_keys
from splitaudit.data.schema import Role, Source
from splitaudit.errors import ConfigError
from splitaudit.phrases import counted, listing
from splitaudit.pipeline.prepare import Pipeline
from splitaudit.preprocessing.steps import TimeRange
from splitaudit.reading.production import ProductionSample, read_production
from splitaudit.results import CheckResult, InputFile

_SHORT_TEST = 28 * 86_400  # In a longer one, a few unusual days explain nothing.


def with_production(source: Source, data: Any, config: Config) -> tuple[Source, ProductionSample]:
    """Reads a sample of live traffic, and adds to the source's notes what it has and lacks."""
    if not (config.split or any(part.subset for part in source.parts)):
        raise ConfigError(
            "A production sample is held against the test, but no split was given. "
            "Add one, as in --config gts."
        )
    schema = source.schema
    sample = read_production(data, schema, config.data)
    note = f"The production sample is {sample.name}, with {counted(len(sample.rows), 'row')}."
    source = replace(source, notes=[*source.notes, note])
    wanted = filter(None, dict.fromkeys([schema.roles.get(Role.EVENT), *schema.segments]))
    if lacking := [repr(column) for column in wanted if column not in sample.rows]:
        source = source.with_cautions(
            f"The production sample lacks {listing(lacking)}, so the test was not held against it "
            "by that. Give its columns the log's names."
        )
    return source, sample


def production_file(sample: ProductionSample) -> InputFile:
    """The sample among the files read, with a fingerprint of the columns that count."""
    keys = (id_keys(column.cast(str).fill_null("")) for column in sample.rows)
    fingerprint = format_fingerprint(int(checksums(*keys).sum()))
    return InputFile(
        path=sample.name, bytes=sample.bytes, rows=len(sample.rows), fingerprint=fingerprint
    )


def newest_data(pipeline: Pipeline, raw: Profile, prepared: Profile, now: datetime) -> NewestData:
    """The end of the raw log. A step that ends the log early moves it, and no other step does."""
    config, span = pipeline.config, prepared.log.span
    if config.data.fresh_within:
        raw.clock.require_dates("data.fresh_within")
    ends_early = any(isinstance(step, TimeRange) and step.until for step in config.preprocess)
    return NewestData(
        raw,
        now.timestamp(),
        span.last if ends_early and span else None,
        config.data.fresh_within,
    )


def traffic_mix(
    pipeline: Pipeline,
    test: Holdout,
    production: ProductionSample | None,
    of_log: Sequence[CheckResult],
) -> TrafficMix:
    """The test's mix. `of_log` are the results on the log, which may explain an odd one."""
    split, exported = pipeline.config.split, pipeline.exported
    types = split.target_events if split else None
    if exported and isinstance(made := exported.manifest.config.get("split"), dict):
        types = types or made.get("target_events")
    columns = {"newest-volume": WEEKDAY, "newest-rhythm": HOUR, "newest-mix": ""}
    span, clock = test.target.log.span, test.clock
    is_short = span and span.length <= clock.ticks(_SHORT_TEST)
    # In a split without its log, the odd days may be the split's own doing.
    has_log = any(file.subset in (None, "raw") for file in test.dataset.files)
    broken = {
        result.column or columns[result.id]: result.id
        for result in (of_log if has_log else ())
        if result.id in columns and span and is_short and "since" in result.details
        if result.details["since"] <= clock.format(span.last)
    }
    return TrafficMix(test, types, production, broken)
