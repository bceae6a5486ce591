"""Reads and writes the extended attributes that belong to a user: their own, and access control lists."""

import contextlib
import json
import os
import sys

_KEPT_PREFIXES = ("user.", "system.posix_acl_")

if sys.platform == "linux":

    def read(file: int | str) -> str:
        """Return the attributes of an open file or of a path as text, which is empty if there are none."""
        follows = isinstance(file, int)  # Python requires that for a descriptor.
        try:
            names = os.listxattr(file, follow_symlinks=follows)
            values = {
                name: os.getxattr(file, name, follow_symlinks=follows).hex()
                for name in names
                if name.startswith(_KEPT_PREFIXES)
            }
        except OSError:
            return ""
        return json.dumps(values, sort_keys=True) if values else ""

    def write(file: int, attributes: str) -> None:
        """Give an open file exactly these attributes, as far as its disk and our rights allow."""
        wanted = json.loads(attributes or "{}")
        for name in json.loads(read(file) or "{}").keys() - wanted.keys():
            with contextlib.suppress(OSError):
                os.removexattr(file, name)
        for name, value in wanted.items():
            with contextlib.suppress(OSError):
                os.setxattr(file, name, bytes.fromhex(value))

else:  # Python has these calls only on Linux.

    def read(file: int | str) -> str:
        return ""

    def write(file: int, attributes: str) -> None:
        pass
