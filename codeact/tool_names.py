"""The names of the four tools that codeact's own code calls, or that a call format has a syntax for."""

SHELL = "execute_bash"
CELL = "execute_ipython_cell"
EDITOR = "str_replace_editor"
FINISH = "finish"
