"""Dagster's definitions, runs and sensors, and status and dry run. All are derived from the assets' declarations."""
