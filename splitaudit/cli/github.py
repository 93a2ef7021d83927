"""What a run adds when GitHub Actions is running it."""

import os
from pathlib import Path

from splitaudit.audit.gate import Gate
from splitaudit.cli.running import on_github, say


def tell_github(gate: Gate) -> None:
    if not on_github():
        return
    from splitaudit.render.ci import annotations, render_markdown

    say(annotations(gate))
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(summary).open("a", encoding="utf-8") as file:
                file.write(f"{render_markdown(gate)}\n")
        except OSError as error:  # The audit is done and written, so its status stands.
            say([f"The job summary could not be written: {error.strerror}."], err=True)
