"""The HTTP API, with one package for each resource."""
