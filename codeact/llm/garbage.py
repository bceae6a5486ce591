"""Frees the bodies of old requests, which may hold megabytes of images.

An HTTP response is part of a cycle that holds its request. Python counts objects and not bytes, so among litellm's
many objects it would hardly ever look for old cycles.
"""

import gc
import itertools
from collections.abc import Sequence

from codeact.llm.prompt import Message

# A collection takes about a tenth of a second.
_EVERY_WITH_IMAGES = 20
_EVERY_OTHERWISE = 100
_requests = itertools.count(1)


def free_old_requests(messages: Sequence[Message]) -> None:
    """Collect garbage now and then. Call this once for each request, with its messages."""
    count = next(_requests)
    if count % _EVERY_OTHERWISE == 0 or (count % _EVERY_WITH_IMAGES == 0 and _has_images(messages)):
        gc.collect()


def _has_images(messages: Sequence[Message]) -> bool:
    parts = (part for each in messages if isinstance(each.get("content"), list) for part in each["content"])
    return any(part.get("type") == "image_url" for part in parts)
