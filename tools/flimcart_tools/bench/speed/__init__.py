"""`flimcart speed`: what users wait for, each against a yardstick that is measured in the same run."""
