"""Has matplotlib fall back to an installed font for Chinese, Japanese and Korean, which its own font lacks."""

from __future__ import annotations

import os
from pathlib import Path

_FONT_FOLDERS = ("/usr/share/fonts", "/usr/local/share/fonts")
# The best come first. Asking fontconfig would be more general, but can take seconds where it has no cache.
_FAMILY_OF_FILE = {
    "NotoSansCJK-Regular.ttc": "Noto Sans CJK JP",  # matplotlib may see only this, the first face in the file.
    "NotoSansCJKsc-Regular.otf": "Noto Sans CJK SC",
    "NotoSansCJK-VF.ttc": "Noto Sans CJK JP",
    "wqy-microhei.ttc": "WenQuanYi Micro Hei",
    "wqy-zenhei.ttc": "WenQuanYi Zen Hei",
    "DroidSansFallbackFull.ttf": "Droid Sans Fallback",
}


def add_fallback_font(scratch: Path) -> None:
    """Name a fallback font only if it is installed, since matplotlib warns of a missing one at every label."""
    files = {name for folder in _FONT_FOLDERS for _, _, names in os.walk(folder) for name in names}
    families = [family for name, family in _FAMILY_OF_FILE.items() if name in files]
    if families and "MATPLOTLIBRC" not in os.environ:
        settings = scratch / "matplotlibrc"
        settings.write_text(f"font.family: sans-serif, {families[0]}\n")
        os.environ["MATPLOTLIBRC"] = str(settings)
