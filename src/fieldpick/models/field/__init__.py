"""The default model: a small detector and mask head on the frozen encoder's features."""
