from flimcart_kernel.tables.tables import Tables

SIMD: str
SIMD_PATHS: tuple[str, ...]
SIZES: dict[str, int]

class Chain:
    def __init__(self, tables: Tables, simd: str) -> None: ...
