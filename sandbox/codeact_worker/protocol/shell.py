"""The words of the shell's contract that the host also needs, to show a call or its result to a person."""

import re

CONTROL_KEY = re.compile(r"(?:C-|\^|(?i:ctrl)[-+])([A-Za-z\[\\\]])")
CURSOR_KEYS = {"UP": b"A", "DOWN": b"B", "RIGHT": b"C", "LEFT": b"D", "HOME": b"H", "END": b"F"}
OTHER_KEYS = {
    "ENTER": b"\r",
    "TAB": b"\t",
    "SPACE": b" ",
    "BACKSPACE": b"\x7f",
    "ESC": b"\x1b",
    "DELETE": b"\x1b[3~",
    "PGUP": b"\x1b[5~",
    "PGDN": b"\x1b[6~",
}
KEY_NAMES = {*CURSOR_KEYS, *OTHER_KEYS}

CHOICES = "Send an empty command to wait for more, C-c to stop it, or text with is_input=true."
"""What the model is told of a command that still runs. A person has no use for it."""
