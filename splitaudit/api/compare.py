"""`splitaudit.compare`: several splits, audited side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from splitaudit.api.auditing import Auditor
from splitaudit.api.candidates import Candidate, candidates
from splitaudit.api.engines import choose_engine
from splitaudit.api.pipeline import Loaded, open_source
from splitaudit.api.result import Report
from splitaudit.api.saving import Result, input_paths
from splitaudit.config.layers import Overrides
from splitaudit.config.loading import ConfigLike
from splitaudit.evaluation.comparison import Advice, Compared, Comparison, advise
from splitaudit.log.loading import Engine
from splitaudit.log.source import Source
from splitaudit.render.json_text import record_text
from splitaudit.results import Verdict


@dataclass(frozen=True, repr=False)
class CompareReport(Result):
    """What `splitaudit.compare` returns."""

    html_name, json_name = "compare.html", "compare.json"

    comparison: Comparison

    @property
    def verdict(self) -> Verdict:
        """That of the worst split."""
        return self.comparison.verdict

    @property
    def advice(self) -> Advice:
        return self.comparison.advice

    @property
    def reports(self) -> dict[str, Report]:
        """Each split's full report, by name."""
        return {split.name: Report(split.audit) for split in self.comparison.splits}

    def html(self) -> str:
        from splitaudit.render.compare import render_comparison

        return render_comparison(self.comparison)

    def _json(self) -> str:
        return record_text(self.comparison, "verdict")

    def _headline(self) -> str:
        return self.advice.sentence


def compare(
    data: Any,
    configs: Sequence[ConfigLike] | Mapping[str, ConfigLike] = (),
    *,
    overrides: Overrides = (),
    memory: str | None = None,
    engine: str = "local",
    spark_master: str | None = None,
    command: str | None = None,
) -> CompareReport:
    """Audit a log under each of the `configs`, and any folders of supplied splits among `data`.

    `configs` are files, presets' names or mappings, in a list or under names of your choice.
    The rest is as for `report`. Nothing is written.
    """
    started = datetime.now(UTC)
    wanted = candidates(data, configs, overrides)
    groups: dict[tuple[int, str], list[Candidate]] = {}
    for one in wanted:
        groups.setdefault((id(one.data), one.config.data.model_dump_json()), []).append(one)
    with choose_engine(memory, engine, spark_master) as chosen:
        # All are opened first, so that a bad one is refused before any long read.
        opened = [(open_source(g[0].data, [one.config for one in g]), g) for g in groups.values()]
        done = {
            split.name: split
            for source, group in opened
            for split in _audited(source, group, chosen, Auditor(started, command))
        }
    splits = [done[one.name] for one in wanted]
    run = Auditor(started, command).run()
    inputs = input_paths(data, [*configs.values()] if isinstance(configs, Mapping) else configs)
    return CompareReport(Comparison(advice=advise(splits), splits=splits, run=run), _inputs=inputs)


def _audited(
    source: Source, group: list[Candidate], engine: Engine, auditor: Auditor
) -> Iterator[Compared]:
    """One read and one sort for the group, and one run of the steps that its configs share."""
    loaded = Loaded(source, engine)
    for one in group:
        yield Compared(name=one.name, audit=auditor.examine(loaded.study(one.config)).audit)
