"""Predictions for rows that are sent as JSON or as a file."""
