"""Builds the seven packages as one distribution, with their Cython modules."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

ROOTS = {
    "flimcart_kernel": "cext",
    "flimcart_models": "models",
    "flimcart_protocol": "host_sdk",
    "flimcart_findings": "host_sdk",
    "flimcart": "host_sdk",
    "flimcart_firmware": "firmware",
    "flimcart_tools": "tools",
}
SIMD = Path("cext/flimcart_kernel/chain/simd")
# A fused multiply-add would round intensities differently on Arm, and they decide what is blood.
# With no errno to set, square roots can use vectors.
FLAGS = ["-O3", "-ffp-contract=off", "-fno-math-errno", *os.environ.get("FLIMCART_CFLAGS", "-g0").split()]

extensions = [
    Extension(
        ".".join(source.with_suffix("").parts[1:]),
        # The stages reach the vector primitives through pointers that _chain hands them.
        [str(source), *(map(str, sorted(SIMD.glob("*.c"))) if source.stem == "_chain" else ())],
        include_dirs=[str(SIMD)],
        depends=[str(each) for each in SIMD.glob("*.h")],
        extra_compile_args=[] if os.name == "nt" else FLAGS,
    )
    for package, root in ROOTS.items()
    for source in sorted(Path(root, package).rglob("*.pyx"))
]

# Cython's worker processes may import this file.
if __name__ == "__main__":
    setup(
        packages=[
            name
            for package, root in ROOTS.items()
            for name in find_packages(root, include=[package, f"{package}.*"])
        ],
        package_dir={package: f"{root}/{package}" for package, root in ROOTS.items()},
        ext_modules=cythonize(
            extensions,
            nthreads=os.cpu_count(),
            build_dir="build/cython",
            include_path=["cext", "firmware"],
            compiler_directives={
                "language_level": 3,
                "boundscheck": False,
                "wraparound": False,
                "cdivision": True,
            },
        ),
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
