"""What each command does. A long one is a generator that the loop resumes on every pass."""
