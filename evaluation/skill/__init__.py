"""Measures the peers on the `everyday` benchmark, with a real model."""
