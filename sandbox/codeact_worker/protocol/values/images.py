"""Pillow's images. They go as raw pixels, which suits every mode and needs no decoder at the other end."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from codeact_worker.protocol.values.parts import Blob, CannotTravel, Tagged, is_a, library

TAG = "PIL.Image.Image"


def take_apart(value: Any) -> Any:
    """Return the value as a `Tagged`, or `NotImplemented` if it is no image."""
    if not is_a(value, "PIL.Image", "Image"):
        return NotImplemented
    if getattr(value, "n_frames", 1) > 1 and value.format != "MPO":  # An MPO is a photo with its thumbnails.
        raise CannotTravel("an image with several frames cannot travel whole. Send copy() of each frame, or the bytes")
    pixels = Blob(value.tobytes())
    palette = [value.palette.mode, bytes(value.getpalette(None))] if value.mode in ("P", "PA") else None
    info = {key: each for key, each in value.info.items() if _is_plain(each)}
    return Tagged(TAG, [value.mode, value.width, value.height, palette, info, value.format, pixels])


def _is_plain(value: Any) -> bool:
    """Tell whether an entry of `info` is data such as EXIF or a profile, and not an object of the file's reader."""
    return all(map(_is_plain, value)) if isinstance(value, tuple) else isinstance(value, (str, bytes, int, float))


def _read_image(content: list[Any]) -> Any:
    mode, width, height, palette, info, file_format, pixels = content
    if width * height > 8 * len(pixels.data):  # Pillow would take the memory before it looked at the pixels.
        raise ValueError("The image has fewer pixels than its size says.")
    image = library("PIL.Image").frombytes(mode, (width, height), pixels.data.tobytes())
    if palette is not None:
        image.putpalette(palette[1], palette[0])
    image.info = dict(info)
    image.format = file_format
    return image


READERS: dict[str, Callable[[Any], Any]] = {TAG: _read_image}
