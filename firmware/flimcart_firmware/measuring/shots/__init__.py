"""From the digitizer's shots to raw points, and the gain at which they are taken. Most of it is compiled."""
