"""What `splitaudit.report` returns."""

from dataclasses import dataclass
from pathlib import Path

from splitaudit.render.json_text import render_alerts
from splitaudit.render.output import write_together
from splitaudit.results import Audit


@dataclass(frozen=True)
class Report:
    audit: Audit

    def save(self, folder: str | Path = "splitaudit-report") -> list[Path]:
        files: dict[Path, str] = {}
        if (Path(__file__).parent.parent / "render/report.py").exists():
            from splitaudit.render.report import render_report

            files[Path(folder, "report.html")] = render_report(self.audit)
        return write_together(files | {Path(folder, "alerts.json"): render_alerts(self.audit)})
