"""A conversation's append-only log: a header line, then one event a line."""

import json
import os
import secrets
import time
from pathlib import Path

from codeact.errors import StorageError
from codeact.events import Event, Image, Observation
from codeact.paths import state_folder

FORMAT_VERSION = 1


class Log:
    """Its folder appears with the first event."""

    def __init__(self) -> None:
        self.id = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
        self.folder = state_folder() / "conversations" / self.id
        self._descriptor: int | None = None

    def append(self, event: Event) -> Event:
        """Gives back the event as stored, its images now being files."""
        try:
            if self._descriptor is None:
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._descriptor = os.open(self.folder / "events.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
                if not os.fstat(self._descriptor).st_size:
                    self._write(json.dumps({"format": "codeact-conversation", "version": FORMAT_VERSION}))
            if isinstance(event, Observation) and event.images:
                event = event.model_copy(update={"images": tuple(map(self._saved, event.images))})
            self._write(event.model_dump_json())
        except OSError as error:
            raise StorageError(
                f"Cannot write the conversation to {self.folder}: {error.strerror}. "
                "Make room there, or set CODEACT_HOME to another folder."
            ) from None
        return event

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _write(self, line: str) -> None:
        assert self._descriptor is not None
        data = f"{line}\n".encode()
        while data:
            data = data[os.write(self._descriptor, data) :]

    def _saved(self, image: Image) -> Image:
        path: Path = self.folder / f"image-{secrets.token_hex(4)}.{image.media_type.removeprefix('image/')}"
        path.touch(0o600)
        path.write_bytes(image.unsaved)
        return Image(media_type=image.media_type, path=path)
