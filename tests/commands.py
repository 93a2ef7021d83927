"""Runs the command: in this process, which is quick, or in its own."""

import os
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from typer.testing import CliRunner

from splitaudit.audit.registry import REGISTRY, documented_checks
from splitaudit.cli.app import app

ROOT = Path(__file__).parent.parent

# The project's own CI must not get the annotations of the audits that its tests run.
_OUTSIDE_CI = {"GITHUB_ACTIONS": "", "GITHUB_STEP_SUMMARY": ""}


@contextmanager
def checks_restored():
    """Forgets the checks that the block registers."""
    documented_checks()
    with patch.dict(REGISTRY):
        yield


def run(line, **env):
    """`run("report log.csv -c gts")` gives `exit_code`, `output`, `stdout` and `stderr`."""
    words = shlex.split(line, comments=True)
    with patch.object(sys, "argv", ["splitaudit", *words]), checks_restored():
        return CliRunner().invoke(
            app, words, prog_name="splitaudit", env=_OUTSIDE_CI | env, catch_exceptions=False
        )


def environment(**env):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {**os.environ, **_OUTSIDE_CI, "PATH": path, **env}


def shell(script, **env):
    """Runs lines as a CI job would, stopping at the first that fails."""
    return subprocess.run(
        ["bash", "-ec", script],
        env=environment(**env),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=600,
    )
