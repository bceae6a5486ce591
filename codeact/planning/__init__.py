"""Planned apps: a model writes a plan, its steps run as a data-flow graph, and a model composes the output."""
