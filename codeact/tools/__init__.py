"""The one `Tool` type, and the one path by which a tool is called."""
