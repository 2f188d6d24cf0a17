"""The only code that deletes a project's data. Each command first works out a `Removal`, which the user confirms."""
