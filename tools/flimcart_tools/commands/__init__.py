"""One module per `flimcart` subcommand, each with a function of the module's name.

Every module here is imported on every run, so heavy libraries are imported inside the function.
"""
