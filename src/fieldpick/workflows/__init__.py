"""What the commands do. Workflows join the parts, which know nothing of each other."""
