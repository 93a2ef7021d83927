"""Other libraries pin other versions of Polars and NumPy, so they run in other environments."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def run_elsewhere():
    def run(variable, script, *arguments):
        if not (python := os.environ.get(variable)):
            pytest.skip(f"{variable} does not name the Python that has the other library")
        command = [python, Path(__file__).with_name(script), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=arguments[0])
        assert done.returncode == 0, done.stderr

    return run
