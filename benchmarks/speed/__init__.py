"""Speed comparisons with peer libraries on the same cores. Each part's module docstring describes its method."""
