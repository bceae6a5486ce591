"""Markdown files that guide the model: always, on a word, on `/name`, or when it asks."""
