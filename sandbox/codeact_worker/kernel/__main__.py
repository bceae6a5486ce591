"""Usage: python codeact_worker/kernel CONNECTION_FILE READY_DESCRIPTOR FOLDER...

This runs on the shell's Python, so that cells see what `pip install` adds there. The folders
hold the kernel's own packages. They come first while it loads and last from then on, so neither
the kernel nor the user's code gets the other's version of a package.
"""

import site
import sys

if __name__ == "__main__":
    connection_file, ready, *package_folders = sys.argv[1:]
    user_path = [folder for folder in sys.path[1:] if folder not in package_folders]
    site_folders = [*site.getsitepackages(), site.getusersitepackages()]
    standard_library = [
        folder for folder in user_path if folder.startswith(sys.base_prefix) and folder not in site_folders
    ]
    sys.path = standard_library + package_folders + user_path

    from codeact_worker.kernel.app import prepare, serve

    app = prepare(connection_file)
    sys.path = user_path + package_folders
    serve(app, int(ready), package_folders)
