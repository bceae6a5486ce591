"""Saves the state of a workspace, and reads it back. Start with `recorder.py`."""
