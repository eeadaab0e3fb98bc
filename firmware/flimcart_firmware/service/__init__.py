"""What the box keeps between starts."""
