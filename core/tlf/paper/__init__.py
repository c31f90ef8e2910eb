"""TLF as published: pivots, regularization, projection, and the algorithm that runs them."""
