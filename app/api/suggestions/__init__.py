"""/v1/suggestions: which rows of a data set to label next."""
