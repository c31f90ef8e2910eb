"""A model's rules, tree paths, linear terms, explanations and feature importances."""
