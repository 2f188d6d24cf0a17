"""The project's LanceDB tables."""
