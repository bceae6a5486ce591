"""Sends the inputs and outputs of runs, plans, tools and model calls to a tracer."""
