"""Rebuilds the models that stand in for pretrained ones. None of them sees a worn garment beside its product view."""
