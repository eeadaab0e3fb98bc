"""What is known of a cart's detectors, digitizer and probe."""
