"""The host's end of the values that travel. All that comes from the sandbox is untrusted."""

import functools
import io
import os
from collections.abc import Callable
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from codeact.events import Image
from codeact.installation import how_to_add_package
from codeact.tools.nesting import replaced
from codeact.tools.paths import PathRules, SandboxPath
from codeact.tools.records import SandboxRecord, origin_of
from codeact_worker.protocol.values import codec, standard
from codeact_worker.protocol.values.parts import CannotTravel, MissingLibrary, Parcel

_READERS: codec.Readers = {
    **codec.READERS,
    "record": lambda content: SandboxRecord(*content),
    "enum": lambda content: content[2],
    "path": SandboxPath,
}
_HOLDERS_OF_OBJECTS = ("np.ndarray", "pd.Series", "pd.DataFrame")


def packed(value: Any, in_sandbox: Callable[[os.PathLike[str]], str]) -> Parcel:
    """Return the value ready to be sent, or raise `CannotTravel`. It may run the user's properties and iterators."""
    try:
        return codec.dumps(value, in_sandbox, _simplified, {Image: _as_pillow_image}, origin_of)
    except MissingLibrary as missing:
        raise _lacking(missing) from None
    except (TypeError, ValueError, OSError) as error:
        raise CannotTravel(str(error).rstrip(".")) from None


def received(parcel: Parcel, paths: PathRules, is_passed_on: bool = False) -> Any:
    """Return the value in a parcel, or raise `CannotTravel`.

    In a value that is only passed on, the records, paths and libraries' values stay packed. So it can go from one
    kernel to another without the host having those libraries.
    """
    return _read(lambda: codec.loads(parcel, standard.READERS if is_passed_on else _readers(paths)))


def unpacked(value: Any, paths: PathRules) -> Any:
    """Finish reading a value that was received to be passed on."""
    return _read(lambda: codec.unpacked(value, _readers(paths)))


def _as_pillow_image(image: Image) -> Any:
    import PIL.Image  # It is slow to import.

    return PIL.Image.open(io.BytesIO(image.read_bytes()))


def _readers(paths: PathRules) -> codec.Readers:
    """No type is declared for the objects in an array or a frame, so a path among them is translated as it is read."""

    def on_host(part: Any) -> Any:
        return paths.given(part) if isinstance(part, SandboxPath) else part

    def read(tag: str, content: Any) -> Any:
        return _READERS[tag](replaced(content, on_host))

    return {**_READERS, **{tag: functools.partial(read, tag) for tag in _HOLDERS_OF_OBJECTS}}


def _read(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except MissingLibrary as missing:
        raise _lacking(missing) from None
    except CannotTravel:
        raise
    except Exception as error:  # The reader of each type raises its own kind of exception.
        raise CannotTravel(f"it cannot be read ({type(error).__name__}: {str(error)[:300]})") from None


def _lacking(missing: MissingLibrary) -> CannotTravel:
    advice = how_to_add_package(missing.package).removesuffix(".")
    return CannotTravel(f"the host lacks {missing.package}. Tell the user this, for their own shell: {advice}")


def _simplified(value: Any) -> Any:
    """Pydantic knows the text of URLs, addresses and the like, and hides secrets."""
    try:
        return to_jsonable_python(value)
    except PydanticSerializationError:
        return codec.refuse(value)
