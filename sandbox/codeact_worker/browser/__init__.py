"""Chromium through Playwright. `tool` runs in the worker, the rest in a process of its own that can be ended."""
