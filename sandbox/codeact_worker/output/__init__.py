"""Turns what programs print into text of a bounded size."""
