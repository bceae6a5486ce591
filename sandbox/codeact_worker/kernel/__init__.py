"""The Jupyter kernel. `tool` and `process` run in the worker, the rest in the kernel."""
