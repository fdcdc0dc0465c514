"""Prove that a node's map is never empty, over the ranges that its parents can take (assumption 2)."""

import itertools
import math
from collections.abc import Mapping, Sequence

from uvar.models.maps import Map
from uvar.models.nodes import Node
from uvar.sets.lazy import set_of
from uvar.sets.values import Shape
from uvar.tape.graph import Number
from uvar.tape.ranges import ANY, between, hull, narrowed, range_of
from uvar.tape.terms import Terms


class Definiteness:
    """A network only grows, so what is found once stays true."""

    def __init__(self, nodes: Mapping[str, Node], shapes: Mapping[str, Shape]) -> None:
        self._nodes, self._shapes = nodes, shapes
        self._ranges: dict[str, list[Number]] = {}  # of each continuous name's items, with no readings
        self._verdicts: dict[Node, bool] = {}

    def __call__(self, node: Node) -> bool:
        if node.is_definite:
            return True
        if node not in self._verdicts:
            self._verdicts[node] = all(
                case.is_definite or self._is_proved(case, node) for case in node.cases.values() if case
            )
        return self._verdicts[node]

    def _is_proved(self, case: Map, node: Node) -> bool:
        if case.proviso is None:
            return False
        (draws, wanted), given = case.proviso, self._of(node.inputs)
        terms = Terms(draws.tape)
        ranges = narrowed(terms, draws.conditions, dict(zip(draws.outputs, given, strict=True)))
        return all((own := range_of(terms, slot, ranges)) and own.lo >= least for slot, least in wanted)

    def _of(self, names: Sequence[str]) -> list[Number]:
        """The ranges of these names' items. A chain may be too long for recursion."""
        stack = [name for name in names if name not in self._ranges]
        while stack:
            node = self._nodes[stack[-1]]
            if missing := [parent for parent in node.inputs if parent not in self._ranges]:
                stack += missing
            elif stack.pop() not in self._ranges:
                given = self._of(node.inputs)
                cases = (_image(case, given) for case in node.cases.values() if case)
                items = map(hull, zip(*cases, strict=True))
                for name in node.values:
                    self._ranges[name] = [*itertools.islice(items, math.prod(self._shapes[name]))]
        return [item for name in names for item in self._ranges[name]]


def _image(case: Map, given: Sequence[Number]) -> list[Number]:
    """The ranges of a map's own values, from those of its parents."""
    region, size = case.region, len(case.region.outputs) - len(given)
    known = dict(zip(region.outputs[size:], given, strict=True))
    ranges = narrowed(Terms(region.tape), region.conditions, known)
    found = [ranges.get(slot, ANY) for slot in region.outputs[:size]]
    if given or case.angles or ANY not in found or (box := set_of(region, (size,))._hull) is None:
        return found
    return [between(lo, hi) for lo, hi in box.tolist()]  # a root that has no limits on its own axes
