"""Spreads the shards of a stage over dagster-celery workers. docs/operations.md says how to set them up."""
