"""Settings: what they are, and how files, the environment and flags combine into them."""
