"""Builds the five packages as one distribution."""

from setuptools import find_packages, setup

ROOTS = {
    "flimcart_kernel": "cext",
    "flimcart_models": "models",
    "flimcart": "host_sdk",
    "flimcart_firmware": "firmware",
    "flimcart_tools": "tools",
}

setup(
    packages=[name for root in ROOTS.values() for name in find_packages(root, include=["flimcart*"])],
    package_dir={package: f"{root}/{package}" for package, root in ROOTS.items()},
)
