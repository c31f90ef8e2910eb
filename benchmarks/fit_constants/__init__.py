"""Fits the constants of ensemble selection on a folder of data sets."""
