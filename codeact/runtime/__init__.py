"""The host's end of the sandbox."""
