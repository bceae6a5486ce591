"""Finds the parts of a reply that only show something, so that a tag inside them means nothing."""

import re

_UP_TO_A_FENCE = r"(?:[^`]++|`(?!``))*+"
# A fenced block may hold 20 fences of its own. Without a bound, a model that repeats one would take minutes to read.
FENCE = (
    rf"(?P<fence>`{{3,}})[^`\n]*\n(?:{_UP_TO_A_FENCE}`{{3,}}+){{0,20}}?{_UP_TO_A_FENCE}"
    r"(?P=fence)`*[ \t]*(?=[\r\n<]|\Z)"
)
CODE_SPAN = r"(?<!`)(?P<ticks>`{1,3})[^`\n][^\n]*?(?P=ticks)"
QUOTED_LINE = r"^[ \t]*>[^\n]*"
FLAGS = re.DOTALL | re.MULTILINE
"""What these patterns are compiled with."""


def search_outside(pattern: re.Pattern[str], text: str, start: int = 0) -> re.Match[str] | None:
    """Return the first match in which the group `wanted` took part. The pattern's other branches are passed over."""
    return next((found for found in pattern.finditer(text, start) if found["wanted"] is not None), None)
