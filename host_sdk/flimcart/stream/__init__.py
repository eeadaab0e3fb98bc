"""From the box's messages to the application's events, for a live cart and a replay alike."""
