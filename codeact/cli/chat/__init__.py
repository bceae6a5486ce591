"""`codeact` with no command: a conversation in the terminal."""
