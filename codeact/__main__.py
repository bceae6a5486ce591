import os
import sys

if sys.path[0] == os.getcwd():  # It may be the workspace, whose modules must not stand in for libraries.
    del sys.path[0]

from codeact.cli.main import main

main()
