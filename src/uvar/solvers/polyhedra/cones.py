"""The double description method: a cone's extreme rays from its rows, and so its facets from its rays."""

import random
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats
from uvar.solvers.polyhedra.budget import spend
from uvar.solvers.polyhedra.vectors import Vector, cancelled, dot, echelon, length, members, negated, reduced


class Description(NamedTuple):
    """Vectors that generate a cone, or rows that bound it. Lines and equations are `two_sided`."""

    one_sided: tuple[Vector, ...]
    two_sided: tuple[Vector, ...] = ()

    def signed(self) -> list[Vector]:
        return [*self.one_sided, *self.two_sided, *map(negated, self.two_sided)]


class Cone:
    """The x with row @ x >= 0 for every row so far. It starts as the whole space."""

    def __init__(self, size: int) -> None:
        spend(size * size)
        self.lines = [tuple(int(i == j) for j in range(size)) for i in range(size)]
        self.rays: dict[int, Vector] = {}
        self._known: set[Vector] = set()
        self._rows: list[Vector] = []
        self._rows_at: dict[int, int] = {}  # for each ray, the bitset of rows that are zero on it
        self._rays_on: list[int] = []  # the converse
        self._spare: list[int] = []  # numbers of removed rays, whose reuse keeps the bitsets short
        self._rough = np.full((16, size), np.nan)  # the rays in floats
        self._rank = 0  # the cone's dimension, without its lines

    @staticmethod
    def of(size: int, rows: Description) -> "Cone":
        cone = Cone(size)
        for row in rows.two_sided:
            cone._drop_line(row)
        # A random order keeps the cones on the way small.
        for row in random.Random(0).sample(rows.one_sided, len(rows.one_sided)):
            cone.cut(row)
        cone._rows += rows.two_sided
        cone._rays_on += [_bitset(cone.rays)] * len(rows.two_sided)
        return cone

    def cut(self, row: Vector) -> list[Vector]:
        """Add a row, and return the rays that are new."""
        bit = 1 << len(self._rows)
        if line := self._drop_line(row):
            self._known.clear()
            for i, ray in self.rays.items():
                self._store(i, cancelled(ray, dot(row, ray), line, dot(row, line)))
            on, new = [*self.rays], [(line, bit - 1)]
            self._rank += 1
        else:
            values = {i: dot(row, self.rays[i]) for i in _unsure(row, self._rough)}
            below = [i for i, value in values.items() if value < 0]
            if not below:
                return []
            on = [i for i, value in values.items() if value == 0]
            kept = ~_bitset(below)
            above = self._living() & kept & ~_bitset(on)
            new = []
            for i in below:
                for j in self._neighbours(i, above):
                    ray = cancelled(self.rays[i], values[i], self.rays[j], dot(row, self.rays[j]))
                    new.append((ray, self._rows_at[i] & self._rows_at[j] | bit))
            if not above:  # what is left is a face, which may be of any dimension
                self._rank = len(echelon(self.rays[i] for i in on))
            self._remove(below, kept)
        self._rows.append(row)
        self._rays_on.append(_bitset(on))
        for i in on:
            self._rows_at[i] |= bit
        for ray, rows in new:
            self._insert(ray, rows)
        return [ray for ray, _ in new]

    def __contains__(self, ray: Vector) -> bool:
        """Whether the vector is one of the rays."""
        return ray in self._known

    def generators(self) -> Description:
        return _canonical(self.rays.values(), self.lines)

    def irredundant(self) -> Description:
        """The rows without those that the others imply."""
        every = self._living()
        first = {rays: k for k, rays in enumerate(self._rays_on) if rays != every}
        candidates, facets = _bitset(first.values()), []
        for rays, k in first.items():
            spend(2 * rays.bit_count() + 5)
            larger = candidates
            for i in members(rays):
                larger &= self._rows_at[i]
            if larger == 1 << k:
                facets.append(self._rows[k])
        return _canonical(facets, (self._rows[k] for k, rays in enumerate(self._rays_on) if rays == every))

    def _living(self) -> int:
        return int.from_bytes(
            np.packbits(~np.isnan(self._rough[:, 0]), bitorder="little").tobytes(), "little"
        )

    def _drop_line(self, row: Vector) -> Vector | None:
        """Make the row zero on all lines by giving one up, if need be. The row is positive on that one."""
        spend(len(self.lines) * (3 + len(row) / 3))
        values = [dot(row, line) for line in self.lines]
        k = next((k for k, value in enumerate(values) if value), None)
        if k is None:
            return None
        line, value = self.lines.pop(k), values.pop(k)
        line = line if value > 0 else negated(line)
        self.lines = [
            cancelled(old, at, line, abs(value)) for old, at in zip(self.lines, values, strict=True)
        ]
        return line

    def _neighbours(self, i: int, among: int) -> list[int]:
        """Two rays are neighbours if no third is on all the rows that they share."""
        rows = [*members(self._rows_at[i])]
        needed = max(self._rank - 2, 0)
        sharing = [among] + [0] * needed  # the rays that share at least so many rows
        for seen, k in enumerate(rows):
            for count in range(min(needed, seen + 1), max(needed - len(rows) + seen, 0), -1):
                sharing[count] |= sharing[count - 1] & self._rays_on[k]
        wide = 1 + len(self._rough) / 8000
        spend(len(rows) * (3 + min(needed, len(rows) - needed)) * wide)
        if len(rows) == self._rank - 1:  # the rows are independent, so all but one of them make an edge
            return [*members(sharing[needed])]
        found = []
        for j in members(sharing[needed]):
            spend((5 + 2 * needed) * wide)
            face = -1
            for k in members(self._rows_at[i] & self._rows_at[j]):
                face &= self._rays_on[k]
            if (len(self.rays) if face < 0 else face.bit_count()) == 2:
                found.append(j)
        return found

    def _remove(self, rays: list[int], kept: int) -> None:
        touched = 0
        for i in rays:
            touched |= self._rows_at.pop(i)
            self._known.remove(self.rays.pop(i))
        for k in members(touched):
            self._rays_on[k] &= kept
        self._rough[rays] = np.nan
        self._spare += rays

    def _insert(self, ray: Vector, rows: int) -> None:
        i = self._spare.pop() if self._spare else len(self.rays)
        if i == len(self._rough):
            self._rough = np.vstack([self._rough, np.full_like(self._rough, np.nan)])
        self._store(i, ray)
        self._rows_at[i] = rows
        for k in members(rows):
            self._rays_on[k] |= 1 << i

    def _store(self, i: int, ray: Vector) -> None:
        spend(15 + 4 * len(ray))
        self.rays[i], self._rough[i] = ray, _rough(ray)
        self._known.add(ray)


def incidence(rows: Sequence[Vector], rays: Sequence[Vector]) -> list[int]:
    """For each row, the bitset of rays on which it is zero. It is negative on none."""
    rough = np.array([_rough(ray) for ray in rays])
    return [_bitset(i for i in _unsure(row, rough) if not dot(row, rays[i])) for row in rows]


def _unsure(row: Vector, rays: Floats) -> list[int]:
    """The rays on which floats do not prove the row positive. Rays of NaN are passed over."""
    rough = np.array(_rough(row))
    with np.errstate(under="ignore"):
        rounding = (np.abs(rays) @ np.abs(rough)) * (len(row) + 4) * 2.0**-52 + 1e-300
        unsure: list[int] = np.flatnonzero(rays @ rough <= rounding).tolist()
    spend(120 + rays.size / 80)
    spend(len(unsure) * (5 + len(row)), length(row))
    return unsure


def _rough(vector: Vector) -> list[float]:
    scale = 1 << length(vector)
    return [entry / scale for entry in vector]


def _bitset(indices: Iterable[int]) -> int:
    return sum(1 << i for i in indices)


def _canonical(one_sided: Iterable[Vector], two_sided: Iterable[Vector]) -> Description:
    basis = echelon(two_sided)
    return Description(tuple(sorted(reduced(vector, basis) for vector in one_sided)), tuple(basis.values()))
