"""/v1/datasets, and the conversion of stored data sets to the inputs of training and scoring."""
