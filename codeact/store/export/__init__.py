"""A stored conversation in other formats. Each module has `write(transcript) -> str`."""
