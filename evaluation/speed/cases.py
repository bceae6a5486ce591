"""These inputs break shells and editors. Each is judged by what it leaves or answers, alike for every library."""

import contextlib
import json
import os
import re
import select
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

_HANG_SECONDS = 12
_START_SECONDS = 90


class Answer(NamedTuple):
    """An answer holds what a tool printed, its exit code if it has one, and how long it took."""

    output: str
    code: int | None
    seconds: float


class Tools:
    """This is the client of one library's tool server. A server that hangs is replaced for the next case."""

    def __init__(self, command: Sequence[str], workspace: str) -> None:
        self._command = command
        self._workspace = workspace
        self._server: subprocess.Popen[bytes] | None = None

    def passes(self, case: "Callable[[Tools], bool]") -> bool:
        try:
            self.begin()
            return case(self)
        except OSError:
            self.close()
            return False

    def begin(self) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=self._workspace))
        if self._server is None:
            self._server = subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
        self._ask({"folder": str(self.folder)}, _START_SECONDS)
        self.bash("true")

    def close(self) -> None:
        if self._server is not None:
            with contextlib.suppress(OSError), self._server as server:
                server.kill()
        self._server = None

    def bash(self, command: str, is_input: bool = False) -> Answer:
        return self._ask({"bash": command, "is_input": is_input}, _HANG_SECONDS)

    def edit(self, **arguments: Any) -> str:
        return self._ask({"path": "file", **arguments}, _HANG_SECONDS).output

    def _ask(self, request: dict[str, Any], seconds: float) -> Answer:
        assert self._server is not None
        assert self._server.stdin is not None
        assert self._server.stdout is not None
        self._server.stdin.write(f"{json.dumps(request)}\n".encode())
        self._server.stdin.flush()
        readable, _, _ = select.select([self._server.stdout], [], [], seconds)
        line = self._server.stdout.readline() if readable else b""
        if not line:
            raise TimeoutError
        return Answer(*json.loads(line))


Case = Callable[[Tools], bool]


def _writes(command: str, content: str) -> Case:
    return lambda tools: tools.bash(command).code == 0 and (tools.folder / "file").read_text() == content


def _prints(command: str, *accepted: str) -> Case:
    """An echo of the command and a terminal's escapes are untidy, but not wrong."""

    def case(tools: Tools) -> bool:
        answer = tools.bash(command)
        text = re.sub(r"\x1b\[[?\d;]*[a-zA-Z]", "", answer.output).strip().replace("\r\n", "\n")
        return answer.code == 0 and f"\n{text}".endswith(tuple(f"\n{each}" for each in accepted))

    return case


def _survives(command: str, statuses: Sequence[int | None], commits: int = 0) -> Case:
    def case(tools: Tools) -> bool:
        if commits:
            subprocess.run(["bash", "-c", _REPOSITORY % commits], cwd=tools.folder, check=True)
        tools.bash("mkdir here; cd here")
        code = tools.bash(command).code
        after = tools.bash("touch after; (exit 7)")
        return code in statuses and after.code == 7 and (tools.folder / "here" / "after").exists()

    return case


def _asks(tools: Tools) -> bool:
    question = tools.bash("read -p 'go on? ' r; echo \"got $r\"")
    return question.seconds < 1 and "go on?" in question.output and "got y" in tools.bash("y", is_input=True).output


def _stops(command: str, presses: int) -> Case:
    def case(tools: Tools) -> bool:
        tools.bash(command)
        for _ in range(presses):
            tools.bash("C-c", is_input=True)
        return "42" in tools.bash("echo $((6 * 7))").output

    return case


def _edits(before: bytes, after: bytes, is_linked: bool = False, **arguments: Any) -> Case:
    def case(tools: Tools) -> bool:
        path = tools.folder / ("target" if is_linked else "file")
        path.write_bytes(before)
        path.chmod(0o755)
        if is_linked:
            (tools.folder / "file").symlink_to("target")
        tools.edit(**{"command": "str_replace", "old_str": "old", "new_str": "new"} | arguments)
        accepted = [after]
        if "insert_line" in arguments:
            accepted.append(after + b"\n")
        return path.read_bytes() in accepted and os.access(path, os.X_OK)

    return case


def _views(content: bytes | None, shown: str, is_shown: bool) -> Case:
    def case(tools: Tools) -> bool:
        if content is None:
            os.mkfifo(tools.folder / "file")
        else:
            (tools.folder / "file").write_bytes(content)
        return (shown in tools.edit(command="view")) == is_shown

    return case


FLOOD_BYTES = 100_000_000
FLOOD = f"yes 'a line of output, some forty bytes long' | head -c {FLOOD_BYTES}"
_LONG = "0123456789" * 20_000
_LINES = "a line of forty characters, or so long.\n" * 5000
_REPOSITORY = """
git init -q . && git config user.name n && git config user.email e
for n in {1..%d}; do git commit -q --allow-empty -m $n; done
"""
SHELL: dict[str, Case] = {
    "here-document with tabs": _writes("cat > file <<'END'\n\ta\tb\nEND", "\ta\tb\n"),
    "200 kB here-document": _writes(f"cat > file <<'END'\n{_LINES}END", _LINES),
    "200 kB line": _writes(f"printf %s {_LONG} > file", _LONG),
    "two lines": _prints("echo a\necho b", "a\nb"),
    "a job, then a line": _writes("sleep 1 &\necho b > file", "b\n"),
    "trailing comment": _prints("echo a # b", "a"),
    "case": _prints("case a in\n a) echo yes;;\nesac", "yes"),
    "unclosed quote": _survives('echo "unclosed', [1, 2, None]),  # None is a refusal to run it.
    "set -eu": _survives("set -eu; ls /absent", [2]),
    "exit": _survives("exit 3", [3]),
    "kill -9": _survives("kill -9 $$", [137]),
    "new prompt": _survives("PS1='> '; PROMPT_COMMAND=", [0]),
    "output sent away": _survives("exec >/dev/null", [0]),
    "git log": _survives("git log", [0], commits=300),
    "git commit": _survives("git commit --allow-empty", [1], commits=1),
    "a question": _asks,
    "C-c": _stops("sleep 900", 1),
    "C-c ignored": _stops("(trap '' INT; sleep 900)", 2),
    "stray byte": _prints(r"printf 'a\377b\n'", "a\ufffdb", r"a\xffb"),
    "split character": _prints(r"printf '\303'; sleep 0.3; printf '\251\n'", "é"),
    "progress bar": _prints(r"printf '10%%\r50%%\r99%%\n'", "99%"),
    "100 MB": _survives(FLOOD, [0]),
    "endless output": _stops("yes", 1),
    "orphans": _prints(
        "for n in {1..40}; do (sleep 0.1 &); done; sleep 1; ps -eo stat,comm | grep -c '^Z.*sleep'; :", "0"
    ),
}
EDITOR: dict[str, Case] = {
    "CRLF": _edits(b"red\r\ngreen\r\nblue\r\n", b"red\r\nteal\r\nblue\r\n", old_str="red\ngreen", new_str="red\nteal"),
    "tabs": _edits(b"all:\n\told\n\tmore\n", b"all:\n\tnew\n\tmore\n"),
    "Latin-1": _edits(b"caf\xe9 old\n", b"caf\xe9 new\n"),
    "link": _edits(b"old\n", b"new\n", is_linked=True),
    "insert at the end": _edits(b"north\nsouth", b"north\nsouth\nnew", command="insert", insert_line=2, old_str=None),
    "twice": _edits(b"p\nq\np\nq\n", b"p\nq\np\nq\n", old_str="p\nq"),
    "Japanese": _views("これは日本語です\n".encode(), "日本語", True),
    "NUL bytes": _views(b"inside\0\0\0", "inside", False),
    "FIFO": _views(None, "1\t", False),
}
