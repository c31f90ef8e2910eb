"""/v1/models: versions, reports, files, evaluations and operating points of stored models."""
