"""Between lists with `None` for null and the contract's columns."""

import math
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from ._value import GREATEST_INT, LEAST_INT, Kind

_FILLERS = {Kind.TEXT: "", Kind.INT: 0, Kind.FLOAT: 0.0, Kind.BOOL: False, Kind.TIME: 0, Kind.BYTES: b""}


class Packed(NamedTuple):
    values: Any
    """A list of numbers, or bytes."""
    offsets: list[int]
    """For text and bytes."""
    validity: bytes


def unpack(kind: Kind, packed: Packed) -> list[Any]:
    values, offsets, validity = packed
    cells: list[Any] = values
    if kind is Kind.BOOL:
        cells = list(map(bool, values))
    elif kind is Kind.FLOAT:
        cells = _finite(values)
    elif kind is Kind.TEXT and not values.isascii():
        cells = [values[first:end].decode() for first, end in pairwise(offsets)]
    elif kind is Kind.TEXT or kind is Kind.BYTES:
        whole = values.decode() if kind is Kind.TEXT else values
        cells = [whole[first:end] for first, end in pairwise(offsets)]
    if not validity:
        return cells
    bits = f"{int.from_bytes(validity, 'little'):0{len(cells)}b}"[::-1]
    return [cell if bit == "1" else None for cell, bit in zip(cells, bits, strict=False)]


def pack(name: str, kind: Kind, cells: list[Any]) -> Packed:
    validity = b""
    if kind is Kind.FLOAT:
        cells = _finite(cells)
    if None in cells:
        bits = "".join(["0" if cell is None else "1" for cell in reversed(cells)])
        validity = int(bits, 2).to_bytes((len(cells) + 7) // 8, "little")
        filler = _FILLERS[kind]
        cells = [filler if cell is None else cell for cell in cells]
    if kind is Kind.TEXT or kind is Kind.BYTES:
        spans = list(map(str.encode, cells)) if kind is Kind.TEXT else cells
        return Packed(b"".join(spans), list(accumulate(map(len, spans), initial=0)), validity)
    if kind is Kind.INT or kind is Kind.TIME:
        require_64_bits(f"field `{name}`", cells)
    return Packed(bytes(cells) if kind is Kind.BOOL else cells, [], validity)


def require_64_bits(what: str, numbers: list[int]) -> None:
    if numbers and not LEAST_INT <= min(numbers) <= max(numbers) <= GREATEST_INT:
        raise OverflowError(f"{what} was set to a number that does not fit in 64 bits")


def _finite(cells: list[Any]) -> list[Any]:
    if math.isfinite(sum(filter(None, cells))):
        return cells
    return [cell if cell is not None and math.isfinite(cell) else None for cell in cells]
