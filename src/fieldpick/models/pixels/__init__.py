"""What the models that name pixels have in common."""
