"""The ways in which users install the project, each tried outside the checkout."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.logs import table

ROOT = Path(__file__).parent.parent

pytestmark = pytest.mark.slow


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel_from_sdist(folder):
    # Without --wheel, build makes the sdist first and the wheel from it.
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT, cwd=folder)
    [wheel] = folder.glob("*.whl")
    return wheel


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("This is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize(
    ("source", "peer"),
    [
        (wheel_from_sdist, None),
        (git_url, None),
        (git_url, "replay-rec==0.22.0"),
        (git_url, "rectools==0.19.0"),
    ],
)
def test_an_installed_copy_runs_the_main_job(source, peer, tmp_path):
    home = tmp_path / "environment"
    venv.create(home)
    scripts = Path(sysconfig.get_path("scripts", "venv", {"base": home}))
    python = scripts / "python"
    pip = sys.executable, "-m", "pip", "--python", python
    for package in filter(None, [peer, source(tmp_path)]):
        run(*pip, "install", package, cwd=tmp_path)
    run(*pip, "check", cwd=tmp_path)
    rows = [(user, (user + day) % 9, day + user / 50) for user in range(30) for day in range(20)]
    table(rows).write_parquet(tmp_path / "data.parquet")

    run(scripts / "splitaudit", "report", "data.parquet", "--config", "gts.yaml", cwd=tmp_path)
    run(scripts / "splitaudit", "split", "data.parquet", "-c", "gts", "--out", "s", cwd=tmp_path)

    where = run(python, "-c", "import splitaudit; print(splitaudit.__file__)", cwd=tmp_path)
    assert Path(where.strip()).is_relative_to(home)
    out = tmp_path / "splitaudit-report"
    assert json.loads((out / "alerts.json").read_text())["stats"]["prepared"]["events"] == 600
    assert "600 events" in (out / "report.html").read_text(encoding="utf-8")
