"""Builds the five packages as one distribution, with the kernel's Cython modules."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

ROOTS = {
    "flimcart_kernel": "cext",
    "flimcart_models": "models",
    "flimcart": "host_sdk",
    "flimcart_firmware": "firmware",
    "flimcart_tools": "tools",
}
KERNEL = Path("cext/flimcart_kernel")

extensions = [
    Extension(
        f"flimcart_kernel.{source.stem}",
        # The stages reach the vector primitives through pointers that _chain hands them.
        [str(source), *(map(str, sorted(KERNEL.glob("simd_*.c"))) if source.stem == "_chain" else ())],
        include_dirs=[str(KERNEL)],
        depends=[str(KERNEL / "simd.h")],
        extra_compile_args=["-O3", *os.environ.get("FLIMCART_CFLAGS", "-g0").split()],
    )
    for source in sorted(KERNEL.glob("*.pyx"))
]

setup(
    packages=[name for root in ROOTS.values() for name in find_packages(root, include=["flimcart*"])],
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
