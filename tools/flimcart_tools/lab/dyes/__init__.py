"""`flimcart fit`: the lifetime of one measured decay.

`reading/` gives a record, `curves` makes it ready, and `edges` has `lifetime` fit as much of it as is sound.
`soundness` then refuses a result that cannot be trusted, and `report` prints or draws it.
"""
