"""What `splitaudit.impact` returns."""

import os
from dataclasses import dataclass
from pathlib import Path

from splitaudit.evaluation.impact.results import Effect, Impact, Standing
from splitaudit.render.impact.words import opening
from splitaudit.render.json_text import json_text
from splitaudit.render.notebook import framed
from splitaudit.render.output import write_together


@dataclass(frozen=True, repr=False)
class ImpactReport:
    impact: Impact

    @property
    def effects(self) -> list[Effect]:
        return self.impact.effects

    @property
    def leaderboard(self) -> list[Standing]:
        return self.impact.leaderboard

    def save(self, folder: str | os.PathLike[str] = "splitaudit-report") -> list[Path]:
        """Write impact.html and impact.json."""
        record = json_text(self.impact.model_dump(mode="json"))
        texts = {Path(folder, "impact.html"): self.html(), Path(folder, "impact.json"): record}
        write_together(texts)
        return list(texts)

    def html(self) -> str:
        from splitaudit.render.impact.report import render_impact

        return render_impact(self.impact)

    def _repr_html_(self) -> str:
        return framed(self.html())

    def __repr__(self) -> str:
        return f"<ImpactReport {' '.join(opening(self.impact))}>"
