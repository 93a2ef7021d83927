"""What every command does around its work: progress, notes, and errors as exit status 2."""

import logging
import os
import re
import signal
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import typer

from splitaudit.errors import AuditError
from splitaudit.progress import listening
from splitaudit.render.text import printable, workflow_command

NOT_AUDITED = 2


@contextmanager
def running(quiet: bool, debug: bool, outputs: Iterable[Path] = ()) -> Iterator[None]:
    """Do a command's imports, work and writing in this block, and print the result after it.

    If the work fails, the message warns that the `outputs` which exist are not this run's.
    """
    # Polars panics at a Parquet file whose zone is +05:30, though only its instants are needed.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    try:
        with ExitStack() as stack:
            stack.enter_context(_stopping_tidily())
            if not quiet:
                stack.enter_context(_notes())
            if not quiet and sys.stderr.isatty():
                stack.enter_context(_spinner())
            yield
    except (typer.Exit, KeyboardInterrupt):
        raise
    except BaseException as error:  # A panic in Polars is no Exception.
        if debug:
            traceback.print_exc()
        message = _message(error)
        if stale := [str(path) for path in outputs if os.path.isfile(path)]:  # noqa: PTH113
            message += f"\nNothing was written. Still from an earlier run: {', '.join(stale)}"
        lines = [printable(line) for line in re.split(r"\n(?!\s*::)", message)]
        say([typer.style("Error: ", fg="red", bold=True) + lines[0], *lines[1:]], err=True)
        if on_github():
            say([workflow_command("error", "could not audit", *lines)])
        raise typer.Exit(NOT_AUDITED) from None


def on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def say(lines: Iterable[str], err: bool = False) -> None:
    """Print lines that are already `printable`. Colour shows only on a terminal."""
    stream = sys.stderr if err else sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    text = "".join(f"{line}\n" for line in lines).encode(encoding, "replace").decode(encoding)
    text = text.replace("##[", "## [")  # CI runners obey this mark anywhere in a line.
    try:
        typer.echo(text, nl=False, err=err, color=False if os.environ.get("NO_COLOR") else None)
    except OSError:  # A closed pipe, as after `| head`, must not change the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _message(error: BaseException) -> str:
    if isinstance(error, AuditError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Memory ran out. Set --memory below what is free, to work from disk."
    cause = str(error).strip().partition("\n")[0]
    return (
        f"splitaudit crashed with {type(error).__name__}{': ' if cause else ''}{cause}\n"
        "Run it again with --debug, and report the traceback as a bug."
    )


@contextmanager
def _stopping_tidily() -> Iterator[None]:
    """CI cancels a job with SIGTERM, which by default would leave drafts behind."""

    def stop(number: int, _: object) -> None:
        raise typer.Exit(128 + number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop))
        yield


class _Noter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Not through `say`: the spinner stands in for the stream, to keep lines above itself.
        print(printable(record.getMessage()), file=sys.stderr)


@contextmanager
def _notes() -> Iterator[None]:
    logger, handler = logging.getLogger("splitaudit"), _Noter()
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, handler)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        yield


@contextmanager
def _spinner() -> Iterator[None]:
    from rich.console import Console
    from rich.text import Text

    with (
        Console(stderr=True).status("Starting") as status,
        listening(lambda activity: status.update(Text(printable(activity)))),
    ):
        yield
