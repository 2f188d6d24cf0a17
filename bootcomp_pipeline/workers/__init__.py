"""The processes that hold models. Only `lifeline` and `worker` may be imported by Dagster's side."""
