"""Strided loop nests, and the kernels that are written with them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Access:
    """A read or write of `base + strides[0] * i + strides[1] * j + ...`, in bytes.

    It has one stride for each loop around it, the outermost first.
    """

    base: int
    strides: tuple[int, ...] = ()


@dataclass(frozen=True)
class Loop:
    count: int
    body: "tuple[Access | Loop, ...]"

    def __post_init__(self) -> None:
        if self.count < 0:
            raise ValueError(f"a loop cannot run {self.count} times")

    @property
    def accesses(self) -> int:
        return self.count * sum(step.accesses if isinstance(step, Loop) else 1 for step in self.body)


def reduction(rows: int, columns: int, dim: int, page_size: int = 4096, itemsize: int = 4) -> Loop:
    """`y = x.sum(dim)` in memory order: y is zeroed, and each element reads y, reads x and writes y."""
    if dim not in (0, 1):
        raise ValueError(f"dim must be 0 or 1, not {dim}")
    x, y = _place(page_size, rows * columns * itemsize)
    element = Access(x, (columns * itemsize, itemsize))
    if dim == 1:
        total = Access(y, (itemsize, 0))
        return Loop(rows, (Access(y, (itemsize,)), Loop(columns, (total, element, total))))
    # A loop that runs once holds the two phases, and adds a stride to every access.
    element, total = Access(x, (0, *element.strides)), Access(y, (0, 0, itemsize))
    zeroing = Loop(columns, (Access(y, (0, itemsize)),))
    return Loop(1, (zeroing, Loop(rows, (Loop(columns, (total, element, total)),))))


def matmul(m: int, n: int, k: int, order: str = "ijk", page_size: int = 4096, itemsize: int = 4) -> Loop:
    """`c[i, j] += a[i, k] * b[k, j]` on row-major matrices, with the loops in `order`, the outermost first."""
    if sorted(order) != ["i", "j", "k"]:
        raise ValueError(f"order must hold i, j and k once each, not {order!r}")
    a, b, c = _place(page_size, m * k * itemsize, k * n * itemsize)

    def element(base: int, row: str, column: str, width: int) -> Access:
        return Access(base, tuple({row: width * itemsize, column: itemsize}.get(index, 0) for index in order))

    total = element(c, "i", "j", n)
    outer, middle, inner = ({"i": m, "j": n, "k": k}[index] for index in order)
    body = (total, element(a, "i", "k", k), element(b, "k", "j", n), total)
    return Loop(outer, (Loop(middle, (Loop(inner, body),)),))


def transposition(rows: int, columns: int, tile: int = 1, page_size: int = 4096, itemsize: int = 4) -> Loop:
    """`y[j, i] = x[i, j]` on row-major matrices, in square tiles."""
    if tile < 1 or rows % tile or columns % tile:
        raise ValueError(f"a tile of {tile} does not divide {rows} x {columns}")
    x, y = _place(page_size, rows * columns * itemsize)

    def element(base: int, down: int, across: int) -> Access:
        return Access(base, (tile * down, tile * across, down, across))

    body = (element(x, columns * itemsize, itemsize), element(y, itemsize, rows * itemsize))
    return Loop(rows // tile, (Loop(columns // tile, (Loop(tile, (Loop(tile, body),)),)),))


def _place(page_size: int, *sizes: int) -> list[int]:
    """Page-aligned bases of arrays of these sizes, and of one more behind them."""
    bases = [0]
    for size in sizes:
        bases.append(bases[-1] + -(-size // page_size) * page_size)
    return bases
