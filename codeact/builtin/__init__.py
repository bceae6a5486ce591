"""The built-in tools, one file each. A tool's docstring is what the model reads about it."""
