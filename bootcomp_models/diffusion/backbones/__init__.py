"""The base models, with one folder for each family."""
