"""What `splitaudit.impact` returns."""

from dataclasses import dataclass

from splitaudit.api.saving import Result
from splitaudit.evaluation.impact.results import Effect, Impact, Standing
from splitaudit.render.impact.words import headline
from splitaudit.render.json_text import record_text
from splitaudit.results import CheckResult


@dataclass(frozen=True, repr=False)
class ImpactReport(Result):
    html_name, json_name = "impact.html", "impact.json"

    impact: Impact

    @property
    def split_alerts(self) -> list[CheckResult]:
        """The errors and unverified results of the split's audit, worst first."""
        return self.impact.split_alerts

    @property
    def effects(self) -> list[Effect]:
        return self.impact.effects

    @property
    def leaderboard(self) -> list[Standing]:
        return self.impact.leaderboard

    def html(self) -> str:
        from splitaudit.render.impact.report import render_impact

        return render_impact(self.impact)

    def _json(self) -> str:
        return record_text(self.impact)

    def _headline(self) -> str:
        return headline(self.impact)
