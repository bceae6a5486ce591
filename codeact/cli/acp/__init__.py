"""The server for editors, which speaks the Agent Client Protocol."""
