"""Runs, finds and ends processes."""
