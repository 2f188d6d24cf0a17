"""Garment categories and prompts."""
