"""A hand-held probe: the routes that it takes, the noise that it adds, and a measured scan to replay."""
