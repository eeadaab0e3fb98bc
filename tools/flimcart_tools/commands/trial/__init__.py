"""Commands that try the product with no hardware."""
