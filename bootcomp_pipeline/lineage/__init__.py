"""What each asset should hold, and how much of that is stored. Nothing here imports torch or Dagster."""
