"""What the tracker reads from one frame: its texture and its colours."""
