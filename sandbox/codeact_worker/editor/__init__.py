"""The file editor. An edit changes the bytes asked for and nothing else about the file."""
