"""Users' own checks, from files that they name on the command line."""

import runpy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import extract_tb

from splitaudit.checks.catalogue import all_checks
from splitaudit.errors import AuditError, ConfigError


def load_checks(paths: Iterable[Path] | None) -> None:
    for path in paths or ():
        if path.suffix != ".py" or not path.is_file():
            raise ConfigError(f"--checks {path}: there is no such Python file. Check the path.")
        before = dict(all_checks())
        with blaming([path]):
            runpy.run_path(str(path), run_name=f"own_checks.{path.stem}")
        if all_checks() == before:
            raise ConfigError(f"--checks {path} adds no check. Decorate one with @check().")


@contextmanager
def blaming(paths: Iterable[Path] | None) -> Iterator[None]:
    """An error that comes through one of these files is theirs to mend, and no crash of ours."""
    names = set(map(str, paths or ()))
    try:
        yield
    except AuditError:
        raise
    except (Exception, SystemExit) as error:
        places = [(frame.filename, frame.lineno) for frame in extract_tb(error.__traceback__)]
        places += [(error.filename or "", error.lineno)] if isinstance(error, SyntaxError) else []
        if not (own := [f"{name}, line {line}" for name, line in places if name in names]):
            raise
        raise ConfigError(
            f"{own[-1]}: {type(error).__name__}: {str(error).rstrip('.')}. "
            "Mend the check; --debug shows the traceback."
        ) from error
