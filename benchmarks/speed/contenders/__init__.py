"""The timed calls. They also run in peer environments, so each function imports its library locally."""
