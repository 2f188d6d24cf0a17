"""Checking, verifying and deleting a project's data."""
