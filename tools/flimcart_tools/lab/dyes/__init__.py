"""`flimcart fit`: the lifetime of one measured decay, such as a dye standard's."""
