"""What every command does around its work: flags, progress, printing and the exit status."""

import logging
import os
import re
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Any, NamedTuple

import typer

from splitaudit.cli.options import Flags
from splitaudit.errors import AuditError, ChoiceError
from splitaudit.progress import listening
from splitaudit.render.text import printable, workflow_command

NOT_AUDITED = 2
_CREDENTIALS = r"(://)(?:[^?]*@)?([^?]*).*"  # Before the host, and in a signed query.


class Printout(NamedTuple):
    """What a command prints once its work is done, and its exit status.

    It prints `lines` and names the `written` files, or under `--quiet` prints `quiet_lines` in
    their place. `always` follows either. Every line must be `printable` already.
    """

    lines: Iterable[str] = ()
    written: Iterable[Path] = ()
    quiet_lines: Iterable[str] = ()
    always: Iterable[str] = ()
    status: int = 0


Work = Callable[..., Printout]


def command(*shared: str, own_after: str = "out") -> Callable[[Work], Callable[..., None]]:
    """Make a command for Typer out of a function of `Flags` and of options of its own.

    The command takes `--debug` and the fields of `Flags` that `shared` names. An option of its own
    replaces the flag of that name. `--help` lists its own after the flag `own_after`.
    The function imports what it needs in its body, so that `--help` stays quick.
    """

    def decorate(work: Work) -> Callable[..., None]:
        _, *own = signature(work).parameters.values()
        names = {*shared, "debug"} - {option.name for option in own}

        def run(**given: Any) -> None:
            flags = Flags(**{name: given[name] for name in names})
            with _running(flags, shows_progress="quiet" in names and not flags.quiet):
                done = work(flags, **{option.name: given[option.name] for option in own})
            lines = done.quiet_lines if flags.quiet else [*done.lines, *written_lines(done.written)]
            say([*lines, *done.always])
            raise typer.Exit(done.status)

        options = _options(names, own, own_after)
        run.__name__, run.__doc__ = work.__name__, work.__doc__
        run.__signature__ = Signature(options)  # type: ignore[attr-defined]
        return run

    return decorate


def _options(shared: set[str], own: list[Parameter], own_after: str) -> list[Parameter]:
    """A command's shared flags and its own, in the order of `--help`."""
    options = []
    for name, flag in signature(Flags).parameters.items():
        options += [flag] if name in shared else []
        options += own if name == own_after else []
    return [option.replace(kind=Parameter.KEYWORD_ONLY) for option in options]


@contextmanager
def _running(flags: Flags, shows_progress: bool) -> Iterator[None]:
    """Show the block's progress, and turn any error in it into a message and exit status 2."""
    # Polars panics at a Parquet file whose zone is +05:30, though only its instants are needed.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    try:
        with ExitStack() as stack:
            stack.enter_context(_exiting_on_sigterm())
            if shows_progress:
                stack.enter_context(_printing_notes())
            if shows_progress and sys.stderr.isatty():
                stack.enter_context(_spinner())
            yield
    except (typer.Exit, KeyboardInterrupt):
        raise
    except BaseException as error:  # A panic in Polars is no Exception.
        if flags.debug:
            traceback.print_exc()
        message = _message(error, flags)
        if stale := [str(path) for path in flags.outputs if os.path.isfile(path)]:  # noqa: PTH113
            message += f"\nNothing was written. Still from an earlier run: {', '.join(stale)}"
        lines = [printable(line) for line in re.split(r"\n(?!\s*::)", message)]
        say([typer.style("Error: ", fg="red", bold=True) + lines[0], *lines[1:]], err=True)
        if on_github():
            say([workflow_command("error", "could not audit", *lines)])
        raise typer.Exit(NOT_AUDITED) from None


def written_lines(paths: Iterable[Path]) -> list[str]:
    return [f"Wrote {printable(path)}" for path in paths]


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


def _message(error: BaseException, flags: Flags) -> str:
    """What to tell the user about an error: its own words, or that it is a bug."""
    if isinstance(error, ChoiceError):
        return error.message(_own_command(without=flags.data or () if error.new_data else ()))
    if isinstance(error, AuditError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Memory ran out. Set --memory below what is free, to work from disk."
    cause = str(error).strip().partition("\n")[0]
    return (
        f"splitaudit crashed with {type(error).__name__}{': ' if cause else ''}{cause}\n"
        "Run it again with --debug, and report the traceback as a bug."
    )


def _own_command(without: Iterable[str]) -> list[str]:
    """The command as it was typed, `without` some arguments and without a URL's credentials."""
    words = sys.argv[1:]
    for word in without:
        places = [n for n, own in enumerate(words) if n and own == word]
        # After a flag, an equal word is more likely its value.
        at = min(places, key=lambda n: words[n - 1].startswith("-"), default=len(words))
        del words[at : at + 1]
    return ["splitaudit", *(re.sub(_CREDENTIALS, r"\1\2", word) for word in words)]


@contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """Exit by an exception when CI cancels the job, so that no draft file is left behind."""

    def stop(number: int, _: object) -> None:
        raise typer.Exit(128 + number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop))
        yield


class _NotePrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Not through `say`: the spinner stands in for the stream, to keep lines above itself.
        print(printable(record.getMessage()), file=sys.stderr)


@contextmanager
def _printing_notes() -> Iterator[None]:
    """Print the package's log messages on stderr during the block."""
    logger, handler = logging.getLogger("splitaudit"), _NotePrinter()
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, handler)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        yield


@contextmanager
def _spinner() -> Iterator[None]:
    """Show on stderr what the block announces that it is doing."""
    from rich.console import Console
    from rich.text import Text

    with (
        Console(stderr=True).status("Starting") as status,
        listening(lambda activity: status.update(Text(printable(activity)))),
    ):
        yield
