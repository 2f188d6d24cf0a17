"""Reading a project: its current tables, search, lineage and exports."""
