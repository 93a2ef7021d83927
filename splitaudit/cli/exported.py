"""What `split` prints."""

import shlex
from collections.abc import Iterator

from splitaudit.api.split import Written
from splitaudit.phrases import counted
from splitaudit.reading.layouts.manifest import NAME
from splitaudit.render.outcome import kept_sentence
from splitaudit.render.terminal import note_lines, written_lines
from splitaudit.render.text import printable


def exported_lines(written: Written) -> Iterator[str]:
    folder, manifest = written.folder, written.manifest
    sizes = {file.path: file.events for fold in manifest.folds for file in fold.subsets.values()}
    yield from note_lines(written.notes)
    yield kept_sentence(manifest.ledger)
    for path in dict.fromkeys([*sizes, *manifest.files, NAME]):
        [line] = written_lines([folder / path])
        yield f"{line} ({counted(sizes[path], 'event')})" if path in sizes else line
    command = shlex.join(["splitaudit", "report", str(folder)])
    yield f"No check has run. To audit these files: {printable(command)}"
