"""Checks before a long run, and verifies a store after one."""
