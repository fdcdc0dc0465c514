"""Set algebra on regions. It is exact for any sets, and solves nothing."""

from collections.abc import Iterable, Mapping, Sequence

from uvar.sets.near import Near
from uvar.tape.conditions import (
    HIGHEST,
    LOWEST,
    ZERO,
    AtLeast,
    Condition,
    Region,
    Within,
    all_of,
    any_of,
    fresh,
)
from uvar.tape.graph import Tape


def free(count: int) -> Region:
    """The whole space."""
    tape = Tape()
    return Region(tape, (), tuple(fresh(tape) for _ in range(count)))


def is_direct(region: Region) -> bool:
    """Whether each output is a variable of its own, so that any formula can take its place."""
    variables = {slot for slot in region.outputs if region.tape.nodes[slot].op == "variable"}
    return len(variables) == len(region.outputs)


def pinned(region: Region, tape: Tape, values: Mapping[int, int]) -> Region:
    """A copy on a tape, in which some axes equal the values in some slots.

    A value takes its variable's place if it can, and otherwise gets an equation.
    """
    outputs = {region.outputs[k]: slot for k, slot in values.items()}
    copy = region.onto(
        tape, {k: slot for k, slot in outputs.items() if region.tape.nodes[k].op == "variable"}
    )
    pairs = [(copy.outputs[axis], slot) for axis, slot in values.items() if copy.outputs[axis] != slot]
    return copy.having([*copy.conditions, *(Within(tape.apply("sub", *pair), ZERO, ZERO) for pair in pairs)])


def with_outputs(region: Region, outputs: Iterable[int]) -> Region:
    """The old outputs must still be defined."""
    defined = (Within(slot, LOWEST, HIGHEST) for slot in region.outputs if region.tape.partial[slot])
    return region.having([*region.conditions, *defined], [*outputs])


def product(regions: Sequence[Region]) -> Region:
    tape = Tape()
    copies = [region.onto(tape) for region in regions]
    conditions = tuple(condition for copy in copies for condition in copy.conditions)
    outputs = tuple(slot for copy in copies for slot in copy.outputs)
    return Region(tape, conditions, outputs, all(copy.exact for copy in copies))


def intersection(a: Region, b: Region) -> Region:
    a, b = (a, b) if is_direct(b) else (b, a)
    a = a.onto(Tape())
    b = pinned(b, a.tape, dict(enumerate(a.outputs)))
    return Region(a.tape, (*a.conditions, *b.conditions), a.outputs, a.exact and b.exact)


def union(regions: Sequence[Region], dimension: int) -> Region:
    space = free(dimension)
    parts = [
        all_of(pinned(region, space.tape, dict(enumerate(space.outputs))).conditions) for region in regions
    ]
    return Region(space.tape, (any_of(parts),), space.outputs, all(region.exact for region in regions))


def total(a: Region, b: Region) -> Region:
    both, count = product([a, b]), len(a.outputs)
    pairs = zip(both.outputs[:count], both.outputs[count:], strict=True)
    return with_outputs(both, [both.tape.apply("add", *pair) for pair in pairs])


def image(region: Region, matrix: Near, offset: Near | None) -> Region:
    copy = region.onto(Tape())
    return with_outputs(copy, matrix.applied(copy.tape, copy.outputs, offset))


def preimage(region: Region, matrix: Near, offset: Near | None) -> Region:
    """The points y that have matrix @ (y - offset) in the region."""
    space = free(matrix.shape[1])
    tape, slots = space.tape, [*space.outputs]
    if offset is not None:
        slots = [tape.apply("sub", y, tape.number(v)) for y, v in zip(slots, offset.numbers(), strict=True)]
    copy = pinned(region, tape, dict(enumerate(matrix.applied(tape, slots))))
    return copy.having(copy.conditions, space.outputs)


def section(region: Region, axes: Sequence[int], values: Near, rest: Sequence[int]) -> Region:
    tape = Tape()
    copy = pinned(region, tape, dict(zip(axes, map(tape.number, values.numbers()), strict=True)))
    return copy.having(copy.conditions, [copy.outputs[axis] for axis in rest])


def unscaled(condition: Condition) -> Condition:
    if isinstance(condition, Within):
        return condition._replace(centre=None)
    return AtLeast(condition.needed, tuple(map(unscaled, condition.parts)))
