"""Signing keys, and small stand-ins for the box's bundle."""

import hashlib
import platform
import tarfile

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from flimcart_tools.commands.service.sign import sign


def make_key(folder, name="key"):
    """The paths of its private and its public half."""
    key = Ed25519PrivateKey.generate()
    pem = serialization.Encoding.PEM
    private = folder / f"{name}.pem"
    public = folder / f"{name}.pub"
    private.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    public.write_bytes(key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))
    return private, public


def make_bundle(parent, program="exit 0", machine=None):
    folder = parent / "flimcart-box"
    files = {
        "bin/flimcartd": f"#!/bin/sh\n{program}\n",
        "lib/library.so": parent.name,
        "built-for": f"{machine or platform.machine()}\n",
    }
    files["SHA256SUMS"] = "".join(
        f"{hashlib.sha256(text.encode()).hexdigest()}  {name}\n" for name, text in files.items()
    )
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "bin/flimcartd").chmod(0o755)
    return folder


def pack_and_sign(folder, private_key):
    archive = folder.with_suffix(".tar.gz")
    with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
        tar.add(folder, folder.name)
    sign(archive, private_key)
    return archive
