"""`flimcart serve`, which is the SDK's own command and reads its own options."""

from typer import Context, Exit

CONTEXT_SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


def serve(context: Context) -> None:
    """Give the map to a host in any language, which starts this as its child."""
    from flimcart.serve.command_line import main

    raise Exit(main(context.args))
