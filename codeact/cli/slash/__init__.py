"""The slash commands that the terminal and editors share."""
