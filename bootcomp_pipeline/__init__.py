"""BootComp as a Dagster pipeline: sources, store, assets, workers, reports and the command line."""
