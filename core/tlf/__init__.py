"""Transfer learning from labeled sources to a target with few labels."""
