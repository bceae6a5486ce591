"""One lasting bash on a pseudo-terminal."""
