"""What an analysis gives: its table, its findings, its arrays, its plot, and whether it failed."""
