"""The program that runs inside the sandbox: a shell, a Jupyter kernel and an editor.

It runs on Python 3.9 and later, in other people's images, so only the kernel may need more
than the standard library. Nothing here is public API.
"""
