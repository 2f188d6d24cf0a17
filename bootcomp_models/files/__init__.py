"""Reading and writing label maps, weights and checkpoints."""
