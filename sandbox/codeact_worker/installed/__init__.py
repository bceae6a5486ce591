"""Carries what was installed in one sandbox to another."""
