"""The processes that hold models. Only `launching` and `task` may be imported by Dagster's side."""
