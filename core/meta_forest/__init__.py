"""Domain generalization from several sources to an unseen target."""
