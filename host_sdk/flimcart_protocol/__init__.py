"""The wire between a box and its host: messages, their encoding and framing. It imports neither end."""
