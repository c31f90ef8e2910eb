"""/v1/jobs: submission and execution of training jobs, and the status of jobs of any kind."""
