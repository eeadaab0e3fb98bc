"""From features to a call of healthy or cancer."""
