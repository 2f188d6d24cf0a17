"""A project's folder, settings and presets."""
