import os
import signal
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from splitaudit.exporting.output import OutputError, check_writable, replacing, write_together
from tests.commands import run, shell
from tests.workspace import contents, write

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs modes, locks and signals")

A, B = Path("out/a"), Path("out/b")


def test_new_files_follow_the_umask_and_replaced_ones_keep_their_mode():
    Path(write(A, "old")).chmod(0o600)
    usual = Path(write("usual", "")).stat().st_mode

    write_together({A: "é\n", B: b"\xff"})

    assert contents("out") == {"out/a": "é\n".encode(), "out/b": b"\xff"}
    assert (stat.S_IMODE(A.stat().st_mode), B.stat().st_mode) == (0o600, usual)


def test_a_link_is_written_through():
    Path("link").symlink_to(write(A, "old"))

    write_together({Path("link"): "new"})

    assert (Path("link").is_symlink(), A.read_text()) == (True, "new")


def test_a_pipe_is_never_replaced():
    os.mkfifo("pipe")

    with pytest.raises(OutputError, match="device"):
        write_together({Path("pipe"): "new"})


@pytest.mark.parametrize("earlier", [{}, {A: "old a", B: "old b"}], ids=["first", "second"])
@pytest.mark.parametrize("error", [OSError("refused"), KeyboardInterrupt()], ids=repr)
def test_a_failure_between_two_renames_takes_back_the_first(earlier, error, monkeypatch):
    write_together(earlier)
    before, replace = contents("out"), Path.replace

    def failing(self, target):
        if target.name == "b":
            raise error
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises((OutputError, KeyboardInterrupt)):
        write_together({A: "new a", B: "new b"})

    assert contents("out") == before


def test_writers_to_one_folder_take_turns():
    def write_and_look(number):
        write_together({A: str(number), B: str(number)})
        with replacing([Path("out/seen")]) as [draft]:
            draft.write_text("")
            return A.read_text() == B.read_text()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_look, range(40)))
    assert set(contents("out")) == {"out/a", "out/b", "out/seen"}


def test_a_read_only_folder_is_refused():
    Path("out").mkdir(mode=0o555)
    user = os.geteuid()
    os.seteuid(user or 65534)  # Root may write anywhere.
    try:
        with pytest.raises(OutputError, match="Permission denied"):
            check_writable([Path("out/deeper/a")])
    finally:
        os.seteuid(user)


@pytest.mark.slow
def test_a_disk_without_room_leaves_the_earlier_report():
    run("report log.csv -c gts -o out")
    before = contents("out")

    result = shell("ulimit -f 200; splitaudit report log.csv -c loo -o out")

    assert (result.returncode, contents("out")) == (2, before)
    assert "cannot be written" in result.stderr


STOPPED = """\
import os, sys
os.fsync = lambda file: os.kill(os.getpid(), {})
sys.argv[1:] = "report log.csv -c loo -o out".split()
import splitaudit.__main__
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_run_that_is_stopped_while_writing_leaves_the_earlier_report(name):
    run("report log.csv -c gts -o out")
    before, number = contents("out"), int(getattr(signal, name))

    result = shell(f"python {write('stopped.py', STOPPED.format(number))}; exit $?")

    assert result.returncode == 128 + number
    assert "Traceback" not in result.stderr
    assert before.items() <= contents("out").items()
    if name == "SIGKILL":  # Its drafts wait for the next run.
        run("report log.csv -o out")
    assert contents("out").keys() == before.keys()
