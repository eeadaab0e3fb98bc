from flimcart_kernel.model import Planes
from flimcart_kernel.tables import Tables

SIMD: str
SIZES: dict[str, int]

class Chain:
    def __init__(self, tables: Tables, planes: Planes | None, vectorized: bool) -> None: ...
