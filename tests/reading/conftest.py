import pickle

import pytest

from splitaudit.reading import streams, tables
from splitaudit.reading.options import DataOptions
from splitaudit.reading.sources import open_log


class Read:
    """All that a source delivers, with ids as text and times in nanoseconds."""

    def __init__(self, source):
        self.source, self.clock = source, source.clock
        self.parts = [self._rows(part) for part in source.parts]
        self.rows = [row for rows in self.parts for row in rows]

    def __getitem__(self, column):
        return [row[column] for row in self.rows]

    @property
    def events(self):
        return [(row["user"], row["item"], row.get("time")) for row in self.rows]

    def _rows(self, part):
        batches = pickle.loads(pickle.dumps(part.batches))  # As an executor would get it.
        rows = [row for batch in batches() for row in batch.iter_rows(named=True)]
        for row in rows:
            row.update({key: str(row[key]) for key in ("user", "item") if row.get(key) is not None})
            if row.get("time") is not None and self.clock.ordered:
                row["time"] *= 10**9 // self.clock.per_second
        return rows


@pytest.fixture(scope="session")
def delivered():
    return Read


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Reads a log, and checks that its resolved options read it the same way."""
    folder = tmp_path_factory.mktemp("logs")

    def read(data, name="log.csv", columns=(), everything=False, **options):
        if isinstance(data, str | bytes):
            (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
            data = folder / name
        asked = {"columns": columns, "everything": everything}
        first = Read(open_log(data, DataOptions(**options), **asked))
        again = Read(open_log(data, DataOptions(**first.source.resolved), **asked))
        assert again.rows == first.rows
        return first

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a few dozen rows more than the first look takes in."""
    monkeypatch.setattr(streams, "FIRST_BYTES", 200)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 300)
    monkeypatch.setattr(tables, "FIRST_ROWS", 5)
    monkeypatch.setattr(tables, "BATCH_ROWS", 20)


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return write
