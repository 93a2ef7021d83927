"""What `splitaudit.sampling` returns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from splitaudit.api.saving import FOLDER, Place, Result
from splitaudit.errors import ConfigError
from splitaudit.evaluation.sampling.negative_files import NCF, Drawn, write_negatives
from splitaudit.evaluation.sampling.results import Answer, SamplingAudit
from splitaudit.render.json_text import record_text
from splitaudit.render.output import check_writable, replacing
from splitaudit.render.sampling.words import opening
from splitaudit.results import CheckResult, Verdict

FORMS = (".csv", ".parquet", NCF)


def export_form(path: Place) -> str:
    if (suffix := Path(path).suffix.lower()) not in FORMS:
        raise ConfigError(f"The export {Path(path).name} must end in one of {', '.join(FORMS)}.")
    return suffix


@dataclass(frozen=True, repr=False)
class SamplingReport(Result):
    html_name, json_name = "sampling.html", "sampling.json"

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

    def save(self, folder: Place = FOLDER, export: Place | None = None) -> list[Path]:
        """Write sampling.html and sampling.json, and the negatives to the file `export`."""
        texts = self.files(folder)
        paths = [Path(export), *texts] if export else list(texts)
        check_writable(paths, self._inputs)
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

    def _json(self) -> str:
        return record_text(self.audit, "verdict", "split_alerts", "alerts", "reach", "answer")

    def _headline(self) -> str:
        return " ".join(opening(self.audit))
