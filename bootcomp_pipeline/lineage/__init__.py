"""How an asset is declared, and how its work is kept incremental. It knows no asset by name, and has no Dagster."""
