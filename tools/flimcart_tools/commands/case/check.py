"""`flimcart check`"""

from typing import Annotated

from typer import Argument, Exit, Option


def check(
    url: Annotated[str, Argument(help="The cart's URL. By default, the one cart on USB.")] = "usb:",
    dye_ns: Annotated[
        list[float] | None,
        Option(help="The dye's lifetime, or one for each channel. By default, what the box's config says."),
    ] = None,
    reset_fault: Annotated[bool, Option("--reset-fault", help="First clear a latched fault.")] = False,
) -> None:
    """Prove a cart on a dye, as it needs each day before it gives calls. Exits with 1 if it fails."""
    import flimcart
    from flimcart_tools import prompts
    from flimcart_tools.files.output import note, print_table

    with flimcart.connect(url) as cart, prompts.naming_the_reset("check"):
        prompts.require_no_fault(cart, reset=reset_fault)
        prompts.confirm_laser(cart)
        prompts.place_probe(cart, "air")
        note("Warming the lasers up, and taking a background.")
        cart.capture_background()
        prompts.place_probe(cart, "standard")
        result = cart.check(dye_ns or ())
        title = f"Dye check of {cart.info.serial}{' (simulated)' if cart.status.simulated else ''}"
    channels = zip(result.dye_ns, result.errors_ns, result.lowest_gains, result.highest_gains, strict=True)
    rows = [
        (str(number), f"{known_ns:.2f}", f"{error_ns:+.2f}", f"{lowest:.0f} to {highest:.0f}")
        for number, (known_ns, error_ns, lowest, highest) in enumerate(channels, 1)
    ]
    print_table(title, [("Channel", "Dye (ns)", "Error (ns)", "Gains"), *rows])
    print(f"{'PASS' if result.passed else 'FAIL'}: {result.summary}.")
    if not result.passed:
        note("The cart gives lifetimes and no calls until it passes.")
        raise Exit(1)
