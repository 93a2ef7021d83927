"""Writes the parts of the docs that come from the code. Run: python docs/generate.py"""

from pathlib import Path

from splitaudit.checks.catalogue import all_checks
from splitaudit.config.json_schema import alerts_schema, config_schema
from splitaudit.render.json_text import json_text
from splitaudit.render.manual import checks_page
from splitaudit.render.output import write_together

DOCS = Path(__file__).parent


def generated() -> dict[Path, str]:
    return {
        DOCS / "checks.md": checks_page(all_checks().values()),
        DOCS / "schemas/config.json": json_text(config_schema()),
        DOCS / "schemas/alerts.json": json_text(alerts_schema()),
    }


if __name__ == "__main__":
    print(*write_together(generated()), sep="\n")
