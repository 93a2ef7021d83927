"""Writes the parts of the docs that come from the code. Run: python docs/generate.py"""

from pathlib import Path

from splitaudit.audit.registry import documented_checks
from splitaudit.config.json_schema import RESULTS, schema_of
from splitaudit.exporting.output import write_together
from splitaudit.render.json_text import json_text
from splitaudit.render.manual import checks_page

DOCS = Path(__file__).parent


def generated() -> dict[Path, str]:
    schemas = {DOCS / f"schemas/{n}.json": json_text(schema_of(n)) for n in ["config", *RESULTS]}
    return {DOCS / "checks.md": checks_page(documented_checks().values())} | schemas


if __name__ == "__main__":
    print(*write_together(generated()), sep="\n")
