"""The shell command `apply_patch`. It passes the patch to the worker, so that `undo_edit` knows of the changes."""

from __future__ import annotations

import os
import sys

_USAGE = """Give the patch on standard input, or as the only argument:

apply_patch <<'EOF'
*** Begin Patch
*** Update File: app.py
@@ def main():
 a line that stays
-a line that goes
+a line that comes
*** Add File: new.txt
+its first line
*** Delete File: old.txt
*** End Patch
EOF"""


def main(arguments: list[str]) -> int | str:
    """Return the exit code, or the message of a failure."""
    from codeact_worker.client import bridge

    if arguments in (["-h"], ["--help"]):
        print(_USAGE)
        return 0
    if arguments == ["-"]:
        arguments = []
    if len(arguments) > 1 or (not arguments and os.isatty(0)):
        return f"Nothing changed. {_USAGE}"
    if bridge.SOCKET_VARIABLE not in os.environ:
        return f"Nothing changed: apply_patch needs the variable {bridge.SOCKET_VARIABLE}, which was unset."
    try:
        directory = os.getcwd()
    except FileNotFoundError:
        return "Nothing changed: the current directory was deleted. Change to another one."
    data = os.fsencode(arguments[0]) if arguments else sys.stdin.buffer.read()
    try:
        result = bridge.call("patch", patch=data.decode("utf-8", "surrogateescape"), directory=directory)
    except bridge.ToolError as error:
        return str(error)
    except OSError as error:
        return f"apply_patch could not reach the sandbox's worker: {error}."
    print(result["output"].rstrip("\n"), *(f"[{note}]" for note in result["notes"]), sep="\n")
    return 0


if __name__ == "__main__":
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
    sys.exit(main(sys.argv[1:]))
