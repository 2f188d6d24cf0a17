"""The Dagster assets. Each finds its work, launches a worker if there is any, and reports."""
