"""The job queue, the worker, and the child processes that run jobs and requests' heavy work."""
