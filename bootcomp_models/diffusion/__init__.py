"""The decomposer and the composer, and how they sample."""
