"""Measuring: the metrics over any pictures, the choice of tau, and the ablations."""
