"""A drawn world of people and garments, where the right answer for every stage is known."""
