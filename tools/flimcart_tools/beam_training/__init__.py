"""Trains the beam finder's judge on generated pictures: `python -m flimcart_tools.beam_training`."""
