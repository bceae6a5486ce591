"""One generation of a store: a database and a pool, which only grow and are dropped together."""

import contextlib
import functools
import os
import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from codeact.store.checkpoints.entries import content_id
from codeact.store.checkpoints.pool import Pool

_SCHEMA = """
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS contents (id TEXT PRIMARY KEY, form INTEGER, data BLOB);
    CREATE TABLE IF NOT EXISTS pooled (name TEXT PRIMARY KEY, size INTEGER, mtime INTEGER) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS latest (row INTEGER PRIMARY KEY, snapshot TEXT, time INTEGER, first_size INTEGER);
"""
# These are the values of the column `form`, which says how `data` is encoded.
_PLAIN = 0
_COMPRESSED = 1
_CHUNKED = 2
_CHUNK_BYTES = 64 * 1024
_SAMPLE_BYTES = 1024
_ID_CHARS = 40


class Latest(NamedTuple):
    """This row records a generation's newest snapshot and when it began, and the generation's size after its first."""

    snapshot: str
    time: int
    first_size: int


class Generation:
    """A generation is one folder that holds all that its snapshots need. Use it only while the store is locked."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pool = Pool(folder / "git")
        self._file = folder / "contents.sqlite"
        self._seal = folder / "seal"
        self._cleanup = contextlib.ExitStack()

    @functools.cached_property
    def _database(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._file, isolation_level=None, check_same_thread=False)
        self._cleanup.callback(database.close)
        return database

    def close(self) -> None:
        self.pool.objects.close()
        self._cleanup.close()

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Run the block as one transaction.

        Afterwards the seal file records the database's size and time, so that a write by anything else shows.
        """
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self._seal.unlink(missing_ok=True)
        self._database.executescript(f"PRAGMA synchronous = NORMAL; {_SCHEMA}")
        with self._database:
            yield
        with contextlib.suppress(OSError):
            draft = self._seal.with_suffix(".new")
            draft.write_bytes(self._status())
            draft.replace(self._seal)

    def mark_as_damaged(self) -> None:
        with contextlib.suppress(OSError):
            self._seal.write_text("damaged")

    def is_sound(self, checks_pool: bool) -> bool:
        """Tell whether nothing but codeact has written here. After a kill there is no seal, and SQLite recovers."""
        try:
            if self._seal.exists() and self._seal.read_bytes() != self._status():
                return False
            if not checks_pool:
                return True
            for name, size, mtime in self._rows("SELECT * FROM pooled"):
                status = os.lstat(f"{self.pool.objects_folder}/{name}")
                if status.st_size != size or mtime not in (None, status.st_mtime_ns):
                    return False
        except OSError:
            return False
        return True

    def size(self) -> int:
        pooled = self._rows("SELECT total(size) FROM pooled")
        own = self._file.stat().st_size if self._file.exists() else 0
        return own + (int(pooled[0][0]) if pooled else 0)

    def latest(self) -> Latest | None:
        rows = self._rows("SELECT snapshot, time, first_size FROM latest")
        return Latest._make(rows[0]) if rows else None

    def set_latest(self, snapshot: str, time: int) -> None:
        if latest := self.latest():
            first_size = latest.first_size
        else:
            query = "SELECT page_count * page_size + (SELECT total(size) FROM pooled)"
            first_size = int(self._rows(f"{query} FROM pragma_page_count, pragma_page_size")[0][0])
        self._database.execute("REPLACE INTO latest VALUES (0, ?, ?, ?)", (snapshot, time, first_size))

    def add(self, data: bytes) -> str:
        """Store the bytes and return their id. A large file is kept in chunks, so that appending costs little."""
        identifier = content_id(data)
        if self._database.execute("SELECT 1 FROM contents WHERE id = ?", (identifier,)).fetchone():
            return identifier
        if len(data) > _CHUNK_BYTES:
            chunks = (self.add(data[start : start + _CHUNK_BYTES]) for start in range(0, len(data), _CHUNK_BYTES))
            row = (_CHUNKED, "".join(chunks).encode())
        elif len(data) < _CHUNK_BYTES or len(zlib.compress(data[:_SAMPLE_BYTES], 1)) < _SAMPLE_BYTES:
            row = (_COMPRESSED, zlib.compress(data, 1))
        else:  # Compressing an image or an archive would take most of the time and save nothing.
            row = (_PLAIN, data)
        self._database.execute("INSERT INTO contents VALUES (?, ?, ?)", (identifier, *row))
        return identifier

    def read(self, identifier: str) -> bytes | None:
        """Return the bytes of this id, or None if they are missing or damaged."""
        rows = self._rows("SELECT form, data FROM contents WHERE id = ?", identifier)
        if not rows:
            return None
        form, data = rows[0]
        with contextlib.suppress(zlib.error, TypeError, ValueError):
            if form == _CHUNKED:
                ids = (data[start : start + _ID_CHARS].decode() for start in range(0, len(data), _ID_CHARS))
                data = b"".join(self.read(each) or b"" for each in ids)
            elif form == _COMPRESSED:
                data = zlib.decompress(data)
            if content_id(data) == identifier:
                return bytes(data)
        self.mark_as_damaged()
        return None

    def has_pooled(self, name: str) -> bool:
        return self._database.execute("SELECT 1 FROM pooled WHERE name = ?", (name,)).fetchone() is not None

    def note_pooled(self, name: str, size: int, mtime: int | None) -> None:
        """Record a file of the pool. A hard link has no `mtime`, since git touches the files that it still needs."""
        self._database.execute("INSERT INTO pooled VALUES (?, ?, ?)", (name, size, mtime))

    def _status(self) -> bytes:
        status = self._file.stat()
        return f"{status.st_size} {status.st_mtime_ns}".encode()

    def _rows(self, query: str, *values: str) -> list[sqlite3.Row]:
        """Return the rows of a query. A database that is missing or damaged has none."""
        try:
            return self._database.execute(query, values).fetchall() if self._file.exists() else []
        except sqlite3.Error:
            return []
