"""Usage: python -I -S codeact_worker [FOLDER...], the folders being where the kernel's packages lie."""

import os
import sys

if __name__ == "__main__":
    package_folders = [os.path.dirname(os.path.dirname(os.path.abspath(__file__))), *sys.argv[1:]]
    sys.path = sys.path[1:] + package_folders

    sys.modules["ssl"] = None  # type: ignore[assignment]  # asyncio starts sooner without it.
    from codeact_worker.server import main

    del sys.modules["ssl"]
    main(package_folders)
