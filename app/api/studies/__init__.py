"""/v1/studies: jobs that compare training methods."""
