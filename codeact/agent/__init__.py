"""The loop, and the classes through which programs use it."""
