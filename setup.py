"""Builds the six packages as one distribution, with the kernel's Cython modules."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

ROOTS = {
    "flimcart_kernel": "cext",
    "flimcart_models": "models",
    "flimcart_protocol": "host_sdk",
    "flimcart": "host_sdk",
    "flimcart_firmware": "firmware",
    "flimcart_tools": "tools",
}
CHAIN = Path("cext/flimcart_kernel/chain")
SIMD = CHAIN / "simd"

extensions = [
    Extension(
        f"flimcart_kernel.chain.{source.stem}",
        # The stages reach the vector primitives through pointers that _chain hands them.
        [str(source), *(map(str, sorted(SIMD.glob("*.c"))) if source.stem == "_chain" else ())],
        include_dirs=[str(SIMD)],
        depends=[str(SIMD / "simd.h")],
        extra_compile_args=["-O3", *os.environ.get("FLIMCART_CFLAGS", "-g0").split()],
    )
    for source in sorted(CHAIN.glob("*.pyx"))
]

setup(
    packages=[
        name
        for package, root in ROOTS.items()
        for name in find_packages(root, include=[package, f"{package}.*"])
    ],
    package_dir={package: f"{root}/{package}" for package, root in ROOTS.items()},
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        include_path=["cext"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
