"""Devices, batches and signals."""
