"""Commands that run a case, and use its recording afterwards."""
