"""The integer stages in Cython, with their vector primitives in simd/."""
