"""Sets the sandbox up as it starts: its user, variables, Python, certificates, limits and proxy."""
