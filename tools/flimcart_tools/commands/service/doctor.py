"""`flimcart doctor`"""

from typer import Exit


def doctor() -> None:
    """Check this computer's set-up, and print the fix for whatever is wrong."""
    from flimcart.client.doctor import Finding, run
    from flimcart_kernel import SIMD

    fix = "No AVX2 or NEON here: results are the same, but slower. In a VM, pass the host's CPU through"
    raise Exit(run([Finding("SIMD", f"the kernel uses {SIMD}", fix if SIMD == "scalar" else None)]))
