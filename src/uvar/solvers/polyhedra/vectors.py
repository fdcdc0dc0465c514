"""Linear algebra on vectors of integers, where only a vector's direction matters."""

import math
import numbers
import operator
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any

from uvar.solvers.polyhedra.budget import spend

Vector = tuple[int, ...]
Point = tuple[Fraction, ...]


def rational(number: Any) -> Fraction:
    """A float means its shortest decimal."""
    if isinstance(number, numbers.Rational):
        return Fraction(int(number.numerator), int(number.denominator))
    return Fraction(str(number))


def whole(values: Sequence[Fraction | int]) -> Vector:
    scale = math.lcm(*(value.denominator for value in values))
    return primitive([value.numerator * (scale // value.denominator) for value in values])


def primitive(vector: Sequence[int]) -> Vector:
    divisor = math.gcd(*vector)
    return tuple([entry // divisor for entry in vector] if divisor > 1 else vector)


def negated(vector: Vector) -> Vector:
    return tuple(-entry for entry in vector)


def dot(a: Sequence[int], b: Sequence[int]) -> int:
    total: int = sum(map(operator.mul, a, b))
    return total


def length(vector: Iterable[int]) -> int:
    """The bits in the longest entry."""
    return max(map(int.bit_length, vector), default=0)


def cancelled(a: Vector, at_a: int, b: Vector, at_b: int) -> Vector:
    """`a` plus the multiple of `b` that zeroes a linear function, given its values. `at_b` is positive."""
    if not at_a:
        return a
    spend(12 + 3 * len(a), at_a.bit_length() + at_b.bit_length())
    return primitive([at_b * x - at_a * y for x, y in zip(a, b, strict=True)])


def reduced(vector: Vector, basis: dict[int, Vector]) -> Vector:
    for column, row in basis.items():
        vector = cancelled(vector, vector[column], row, row[column])
    return vector


def echelon(vectors: Iterable[Vector]) -> dict[int, Vector]:
    """The span's basis, by the column of each vector's last entry, which is positive and zero in the rest."""
    basis: dict[int, Vector] = {}
    for vector in vectors:
        if any(row := reduced(vector, basis)):
            column = max(i for i, entry in enumerate(row) if entry)
            new = {column: row if row[column] > 0 else negated(row)}
            basis = {i: reduced(old, new) for i, old in basis.items()} | new
    return dict(sorted(basis.items()))


def members(bitset: int) -> Iterator[int]:
    while bitset:
        yield (last := bitset.bit_length() - 1)
        bitset ^= 1 << last
