"""One training loop, and the two objectives that it serves."""
