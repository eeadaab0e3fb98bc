"""`flimcart sign`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, prompt

from flimcart_kernel import InputError
from flimcart_tools.files.writing.outputs import Outputs, Overwrite


def sign(
    file: Annotated[Path, Argument(help="A bundle (.tar.gz) or a box's config (.toml).")],
    key: Annotated[
        Path, Option(help="Your Ed25519 private key, in PEM form. See docs/integrator/service.md.")
    ],
    overwrite: Overwrite = False,
) -> None:
    """Write FILE.sig, without which no box takes FILE from `flimcart update`."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    from flimcart.client.service import SIGNATURE_BYTES, describe_update, signature_path
    from flimcart_protocol.service import signed_text

    text = signed_text(*describe_update(file))
    out = Outputs("sign", inputs=[file, key], overwrite=overwrite).claim(
        signature_path(file), lambda old: old.path.stat().st_size == SIGNATURE_BYTES
    )
    pem = key.read_bytes()
    password = prompt("The key's password", hide_input=True).encode() if b"ENCRYPTED" in pem else None
    try:
        private = load_pem_private_key(pem, password)
    except (ValueError, UnsupportedAlgorithm):
        private = None
    if not isinstance(private, Ed25519PrivateKey):
        raise InputError(
            f"{key}: not an Ed25519 private key in PEM form{', or not its password' if password else ''}"
        )
    out.write_bytes(private.sign(text))
    print(f"Wrote {out.path}")
