"""Turns images into parts of a message, in a size that every provider takes."""

import base64
import io
from collections.abc import Iterable
from typing import Any

from codeact.events import Image

# Anthropic's limits are the lowest: 2,000 pixels a side past 20 images, and 5 MB in base64.
_MAX_SIDE = 2000
_MAX_BYTES = 3_700_000
_MAX_PIXELS = 80_000_000
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")

Part = dict[str, Any]


def image_of(picture: Any) -> Image:
    """Return a Pillow image as a PNG."""
    import PIL.ImageOps

    upright = PIL.ImageOps.exif_transpose(picture)
    file = io.BytesIO()
    _in_png_mode(upright).save(file, "PNG", compress_level=3)
    return Image(media_type="image/png", unsaved=file.getvalue())


def _in_png_mode(picture: Any) -> Any:
    """Measurements have no range of their own, so theirs is stretched from black to white. Pillow would clip them."""
    if picture.mode in PNG_MODES:
        return picture
    if not picture.mode.startswith(("F", "I")):
        return picture.convert("RGBA")
    numbers = picture.convert("F")
    low, high = numbers.getextrema()
    scale = 255 / (high - low) if high > low else 0
    return numbers.point(lambda value: (value - low) * scale + 0.5).convert("L")


def image_in(data: bytes) -> Image | None:
    """Return the image that a file holds, in a format that providers take, or None if it holds none."""
    import PIL.Image

    try:
        with PIL.Image.open(io.BytesIO(data), formats=(*_FORMATS, "BMP", "TIFF")) as opened:
            if opened.format in ("BMP", "TIFF"):
                return image_of(opened)
            return Image.model_validate({"media_type": _media_type(opened), "unsaved": data})
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError):
        return None


def format_of(opened: Any) -> str:
    """Return the usual name of an opened file's format. Pillow calls a JPEG with thumbnails an MPO."""
    return str(opened.format).lower().replace("mpo", "jpeg")


def _media_type(opened: Any) -> str:
    return f"image/{format_of(opened)}"


class ImageParts:
    """This turns images into parts of a message for one reader.

    It keeps what it has scaled for the last request, since the next one mostly holds the same images again.
    """

    def __init__(self) -> None:
        self._scaled: dict[Image, list[Part]] = {}
        self._scaled_before: dict[Image, list[Part]] = {}

    def begin_request(self) -> None:
        """Forget the images that the last request did not hold."""
        self._scaled_before = self._scaled
        self._scaled = {}

    def of(self, images: Iterable[Image]) -> list[Part]:
        """Return the parts for these images, with a note after each that is not sent as it is."""
        return [part.copy() for image in images for part in self._parts(image)]

    def _parts(self, image: Image) -> list[Part]:
        if kept := self._scaled.get(image) or self._scaled_before.get(image):
            self._scaled[image] = kept
            return kept
        shown, note = within_limits(image)
        parts = [] if shown is None else [_part(shown)]
        if note:
            parts.append(_note(note))
        if shown and note:
            self._scaled[image] = parts
        return parts


def within_limits(image: Image) -> tuple[Image | None, str]:
    """Return the image in a size that every provider takes, or None, with a note if that is not the image as it was."""
    import PIL.Image  # It is slow to import, and most runs have no image.
    import PIL.ImageOps

    try:
        data = image.read_bytes()
    except OSError:
        return None, "This image has been deleted"
    try:
        with PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as opened:
            width, height = opened.size
            if max(width, height) <= _MAX_SIDE and len(data) <= _MAX_BYTES:
                return Image.model_validate({"media_type": _media_type(opened), "unsaved": data}), ""
            if width * height > _MAX_PIXELS:
                raise PIL.Image.DecompressionBombError
            scaled = PIL.ImageOps.exif_transpose(opened).convert("RGBA")
    except PIL.Image.DecompressionBombError:
        return None, f"This image has over {_MAX_PIXELS:,} pixels, so it is not shown. View a part of it"
    except (OSError, ValueError, SyntaxError):
        # The provider may read it. If not, it is dropped then.
        return Image(media_type=image.media_type, unsaved=data), ""
    scaled.thumbnail((_MAX_SIDE, _MAX_SIDE))
    opaque = PIL.Image.alpha_composite(PIL.Image.new("RGBA", scaled.size, "white"), scaled).convert("RGB")
    file = io.BytesIO()
    opaque.save(file, "JPEG", quality=85)
    note = f"This image was scaled from {width}x{height} to {scaled.width}x{scaled.height}. Crop it to see detail"
    return Image(media_type="image/jpeg", unsaved=file.getvalue()), note


def _part(image: Image) -> Part:
    url = f"data:{image.media_type};base64,{base64.b64encode(image.unsaved).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _note(text: str) -> Part:
    return {"type": "text", "text": f"[{text}]"}
