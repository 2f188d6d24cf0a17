"""Finding the person in a photo, and what to repaint."""
