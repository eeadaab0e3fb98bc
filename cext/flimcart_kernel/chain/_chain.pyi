from flimcart_kernel.tables.tables import Tables

SIMD: str
SIZES: dict[str, int]

class Chain:
    def __init__(self, tables: Tables, vectorized: bool) -> None: ...
