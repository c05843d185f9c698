"""State files: learners, daily jobs, and migrations from each released format."""
