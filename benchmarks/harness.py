"""Runs whole processes in turns, and gives the medians of their time and peak memory."""

import compileall
import statistics
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

Command = Sequence[object]

# Linux starts a child's peak at its parent's size, so a small process does the starting.
_STOPWATCH = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(status, time.perf_counter() - began, peak * (1 if sys.platform == "darwin" else 1024))
"""
_FLOOR = """
import polars, sys
reader = polars.read_csv if sys.argv[1].endswith(".csv") else polars.read_parquet
reader(sys.argv[1]).sort(["user_id", "timestamp"], maintain_order=True)
"""


class Cost(NamedTuple):
    seconds: float
    bytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.bytes / 1e6:,.0f} MB"


def splitaudit(*arguments: object) -> Command:
    return [sys.executable, "-m", "splitaudit", *arguments]


def floor(log: Path) -> Command:
    """The least that any audit must do: load the log and put each history in order."""
    return [sys.executable, "-c", _FLOOR, log]


@cache
def _compile() -> None:
    """An installed package has its bytecode; a checkout may not, and would import slowly."""
    compileall.compile_dir(str(files("splitaudit")), quiet=1)


def cost(command: Command) -> Cost:
    _compile()
    words = [str(word) for word in command]
    watch = subprocess.run(
        [sys.executable, "-c", _STOPWATCH, *words], capture_output=True, text=True, check=True
    )
    status, seconds, peak = watch.stdout.split()
    # Status 1 or 3 is a finished audit with alerts, unless it is Python's own for a crash.
    if int(status) not in (0, 1, 3) or "Traceback" in watch.stderr:
        raise SystemExit(f"{' '.join(words)} failed with status {status}:\n{watch.stderr}")
    return Cost(float(seconds), float(peak))


def in_turns(*commands: Command, runs: int = 3, warm_up: bool = True) -> list[Cost]:
    """Each command's median cost. Taking turns spreads the machine's noise over all of them."""
    rounds = [[cost(command) for command in commands] for _ in range(runs + warm_up)][warm_up:]
    by_command = zip(*rounds, strict=True)
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in by_command]


def show(name: str, own: Cost, base: Cost) -> None:
    print(
        f"{name:<34} time {own.seconds / base.seconds:5.2f}×  memory {own.bytes / base.bytes:4.2f}×"
        f"  ({own}; against {base})",
        flush=True,
    )
