"""What `splitaudit.sampling` returns."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from splitaudit.errors import ConfigError
from splitaudit.evaluation.sampling.negative_files import NCF, Drawn, write_negatives
from splitaudit.evaluation.sampling.results import Answer, SamplingAudit
from splitaudit.render.notebook import framed
from splitaudit.render.output import replacing
from splitaudit.render.sampling.words import opening, render_json
from splitaudit.results import CheckResult, Verdict

HTML, JSON = "sampling.html", "sampling.json"
FORMS = (".csv", ".parquet", NCF)

Place = str | os.PathLike[str]


def export_form(path: Place) -> str:
    if (suffix := Path(path).suffix.lower()) not in FORMS:
        raise ConfigError(f"The export {Path(path).name} must end in one of {', '.join(FORMS)}.")
    return suffix


@dataclass(frozen=True, repr=False)
class SamplingReport:
    audit: SamplingAudit
    _drawn: Callable[[], Iterator[Drawn]] | None = field(default=None, compare=False)

    @property
    def verdict(self) -> Verdict:
        return self.audit.verdict

    @property
    def alerts(self) -> list[CheckResult]:
        return self.audit.alerts

    @property
    def answer(self) -> Answer | None:
        return self.audit.answer

    def negatives(self) -> pl.DataFrame:
        """The lists that the config's sampler and n gave each user, in the order drawn."""
        return pl.concat(batch.negatives for batch in self._lists())

    def save(self, folder: Place = "splitaudit-report", export: Place | None = None) -> list[Path]:
        """Write sampling.html and sampling.json, and the negatives to the file `export`."""
        texts = {Path(folder, HTML): self.html(), Path(folder, JSON): render_json(self.audit)}
        paths = [Path(export), *texts] if export else list(texts)
        with replacing(paths) as drafts:
            if export:
                write_negatives(self._lists(), drafts[0], export_form(export))
            for draft, text in zip(drafts[-2:], texts.values(), strict=True):
                draft.write_bytes(text.encode(errors="replace"))
        return paths

    def html(self) -> str:
        from splitaudit.render.sampling.report import render_sampling

        return render_sampling(self.audit)

    def _lists(self) -> Iterator[Drawn]:
        if self._drawn is None:
            raise ConfigError("No negatives were drawn, so none can be exported. Give a log.")
        return self._drawn()

    def __repr__(self) -> str:
        return f"<SamplingReport {' '.join(opening(self.audit))}>"

    def _repr_html_(self) -> str:
        return framed(self.html())
