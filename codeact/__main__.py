"""The entry point of `python -m codeact`."""

import os
import sys

# The current folder may be the workspace, whose modules must not shadow the libraries that we import.
if sys.path[0] == os.getcwd():
    del sys.path[0]

from codeact.cli.main import main

main()
