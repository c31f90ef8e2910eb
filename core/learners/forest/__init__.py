"""Extremely randomized trees for classification, grown by Numba kernels."""
