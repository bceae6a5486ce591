"""The formats that a conversation can be exported in."""

from codeact.errors import ConfigError
from codeact.store.export import atif, html, markdown, notebook
from codeact.store.export.transcript import Transcript
from codeact.store.log import Log

_WRITERS = {"html": html.write, "md": markdown.write, "ipynb": notebook.write, "atif": atif.write}


def exported(log: Log, format: str) -> str:
    """Return the conversation as text. `jsonl` is the log itself."""
    if format == "jsonl":
        return log.text()
    if format not in _WRITERS:
        raise ConfigError(f"There is no format {format!r}. The formats are {', '.join(_WRITERS)} and jsonl.")
    return _WRITERS[format](Transcript.of(log))
