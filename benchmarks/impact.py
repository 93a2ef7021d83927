"""`impact` with its default models against a plain `report` of the same log.

    python -m benchmarks.impact [LOG [PRESET ...]]

Without a log, it makes one of 5 million ratings.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import in_turns, show, splitaudit
from benchmarks.logs import log_file

COMMANDS = ("impact", "report")


def main(path: str | None = None, *presets: str) -> None:
    log = Path(path) if path else log_file("ratings", 5_000_000)
    with TemporaryDirectory() as out:
        for preset in presets or ["gts"]:
            both = (splitaudit(name, log, "-c", preset, "--out", out) for name in COMMANDS)
            show(f"impact, {log.name}, {preset}", *in_turns(*both))


if __name__ == "__main__":
    main(*sys.argv[1:])
