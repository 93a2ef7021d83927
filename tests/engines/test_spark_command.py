import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.extras


def report(*arguments, out, **environment):
    command = [sys.executable, "-m", "splitaudit", "report", *arguments, "--out", out]
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"} | environment
    return subprocess.run(command, env=environment, cwd=out, capture_output=True, text=True)


def test_the_command_starts_spark_and_says_what_it_says_without(parts, tmp_path):
    def findings(*options):
        assert report(parts, *options, "--fail-on", "never", out=tmp_path).returncode == 0
        return json.loads((tmp_path / "alerts.json").read_text()) | {"run": None}

    assert findings("--engine", "spark", "--spark-master", "local[1]") == findings()


def test_spark_needs_a_master_or_a_session(parts, tmp_path):
    done = report(parts, "--engine", "spark", out=tmp_path)

    assert done.returncode == 2
    assert "--spark-master" in done.stderr


def test_spark_needs_java(parts, tmp_path):
    done = report(parts, "--spark-master", "local[1]", out=tmp_path, JAVA_HOME=str(tmp_path))

    assert done.returncode == 2
    assert "Java 17" in " ".join(done.stderr.split())
    assert "Traceback" not in done.stderr
