"""Copies of a workspace, for a fork or for attempts, and how one attempt's changes get back."""
