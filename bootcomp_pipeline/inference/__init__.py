"""Using the trained models: dressing people, and taking photos apart."""
