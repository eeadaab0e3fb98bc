"""Any USB host can talk to the box, so it takes only what the integrator's key has signed."""

from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from flimcart_firmware.service.updates.installation import Installation, Offer
from flimcart_kernel import InputError
from flimcart_protocol.service import MAX_UPDATE_BYTES, signed_text


def require_signed(offer: Offer, installation: Installation | None) -> None:
    if installation is None or not installation.key.exists():
        raise InputError(
            "this box has no update key, so it takes no update: run `install.sh --key FILE` on it"
        )
    text = signed_text(offer.kind, offer.total_bytes, offer.sha256)
    try:
        load_key(installation.key).verify(bytes.fromhex(offer.signature_hex), text)
    except InvalidSignature:
        raise InputError("it is not signed with this box's key, or has changed since it was signed") from None
    most = MAX_UPDATE_BYTES[offer.kind]
    if not 0 < offer.total_bytes <= most:
        raise InputError(f"a {offer.kind} update holds 1 byte to {most >> 20} MiB")


def load_key(path: Path) -> Ed25519PublicKey:
    try:
        key = load_pem_public_key(path.read_bytes())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"{path}: not an Ed25519 public key in PEM form: see docs/integrator/service.md")
    return key
