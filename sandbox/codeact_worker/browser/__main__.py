"""Usage: python -I -S codeact_worker/browser SCRATCH_FOLDER LIBRARY_FOLDER..."""

import asyncio
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path = sys.path[1:] + sys.argv[2:]
    from codeact_worker.browser.service import serve

    asyncio.run(serve(Path(sys.argv[1])))
