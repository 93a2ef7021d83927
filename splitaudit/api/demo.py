"""`splitaudit demo`: a log with planted faults, a config that leaks, and one that mends it."""

from pathlib import Path

from splitaudit.api.report import report
from splitaudit.api.result import Report
from splitaudit.api.shop import faulty_log
from splitaudit.render.output import OutputError, write_together

LOG, LEAKY, MENDED = "log.csv", "leaky.yaml", "mended.yaml"

_CONFIGS = {
    LEAKY: """\
# The usual protocol of papers, on the log as it is.
split:
  strategy: leave_one_out
""",
    MENDED: """\
# The fixes that the report on leaky.yaml proposes.
preprocess:
  - {step: drop_heavy_users, above: 1000}       # the crawler
  - {step: drop_duplicates}                     # requests that were written twice
  - {step: shuffle_ties}                        # visits that were sorted by item id
  - {step: core, users: 2, items: 2, drop_consecutive_repeats: true}  # one-off items, reloads
split:
  strategy: global_time  # all users are cut at one moment
  quantile: 0.8
""",
}


def demo(folder: Path, command: str | None = None) -> tuple[Report, list[Path]]:
    """The report, and all that was written. A log or config of the user's is never replaced."""
    texts = {LOG: faulty_log().write_csv(), **_CONFIGS}
    files = {folder / name: text.encode() for name, text in texts.items()}
    for path, content in files.items():
        if path.is_file() and (path.stat().st_size != len(content) or path.read_bytes() != content):
            raise OutputError(
                f"{path} is not the demo's, or was edited. Remove it, or choose another --out."
            )
    written = write_together(files)
    result = report(folder / LOG, folder / LEAKY, command=command)
    return result, written + result.save(folder)
