"""The routines that turn a system's formulas into instructions for a cell's polygons.

In each entry below, `m` and `n` are slopes along the two states of `plane`.
"""

from collections.abc import Iterator, Sequence

from uvar.tape.calculus import Form, derivative, linearise, rough_forms, sag
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Node, Number, Variable
from uvar.tape.operations import ANYTHING
from uvar.tape.structure import nonlinear_in
from uvar.tracking.blocks import motion_columns, sensor_columns, unknown_range
from uvar.tracking.cells.layout import Layout
from uvar.tracking.cells.state import BAND, BEND, MAP, RING, SPAN, SWEEP, TERM, TURN
from uvar.tracking.cells.steering import find_steering
from uvar.tracking.program import VALUE, Builder, Entry

_NOT_NEGATIVE = Number(0, 0, float("inf"))


class Routines:
    """Adds to a builder, in order: the motion, its part that all cells share, the outputs, and the cuts."""

    def __init__(self, builder: Builder, layout: Layout) -> None:
        self._builder, self._layout, self._tape = builder, layout, builder.tape
        self._zero = lift(self._tape, 0)
        self._planes = [tuple(builder.states[axis].slot for axis in pair) for pair in layout.planes]
        system = builder.system
        # Whatever may be wide must be a variable of the forms, or their slopes would be wide too.
        self._variables = [
            slot
            for slot, (op, _, leaf) in enumerate(self._tape.nodes)
            if op == "variable"
            and (leaf.kind != "known" or any(unknown_range(system, file, leaf.name) for file in system.files))
        ]
        # The middle of a noise is most often 0, and knowing so removes many terms.
        self._middles = {
            self._tape.apply("middle", self._tape.variable(Variable("noise", name))): self._zero.slot
            for name, noise in system.noises.items()
            if noise.within[0] == -noise.within[1]
        }
        found = (find_steering(builder, axes, self._variables) for axes in layout.planes)
        self.steered = {plane: steering for plane, steering in enumerate(found) if steering}

    def add(self) -> None:
        builder, system = self._builder, self._builder.system
        motion = builder.add(self._motion(), motion_columns(system))
        shared: list[Entry] = []
        for plane, turn in self.steered.items():
            shared.append((TURN, plane, motion.rows[turn.angle.slot], *turn.drift, len(turn.terms)))
            shared += [(TERM, *term) for term in turn.terms]
        builder.add(shared, motion_columns(system), after=motion)
        builder.add([*self._outputs()])
        for name, roots, narrowing in zip(system.sensors, builder.constraints, builder.sensors, strict=True):
            entries = [
                entry for k, root in enumerate(roots) for entry in (*self._cuts(root), *self._bend(root, k))
            ]
            builder.add(entries, sensor_columns(system, name), after=narrowing)

    def _forms(self, *values: Expr, rough: bool = False) -> list[Form]:
        def folded(value: Expr) -> Expr:
            return value.at(self._tape.substitute(value.slot, self._middles))

        forms = (rough_forms if rough else linearise)(values, self._variables) if values else []
        return [
            Form({slot: folded(k) for slot, k in form.slopes.items()}, folded(form.offset)) for form in forms
        ]

    def _slopes(self, form: Form, slots: Sequence[int]) -> list[Expr]:
        return [form.slopes.get(slot, self._zero) for slot in slots]

    def _spans(self, quantity: int, form: Form) -> Iterator[Entry]:
        for plane, pair in enumerate(self._planes):
            if all(slot in form.slopes for slot in pair):
                yield SPAN, quantity, plane, *self._slopes(form, pair), form.without(pair)

    def _motion(self) -> list[Entry]:
        builder, steered = self._builder, self.steered
        planes = list(enumerate(self._layout.planes))
        turned = {axis for plane, axes in planes if plane in steered for axis in axes}
        turned -= {axis for plane, axes in planes if plane not in steered for axis in axes}
        turned -= {axis for plan in builder.system.confines for axis in plan.axes}
        # A TURN adds the whole step to these, so here they stand still and are bounded by nothing.
        forms = self._forms(*(builder.states[k] if k in turned else x for k, x in enumerate(builder.moved)))
        ranges = [
            lift(self._tape, ANYTHING) if axis in turned else self._next_range(axis, form)
            for axis, form in enumerate(forms)
        ]
        entries = builder.next_states(ranges)
        for axis, form in enumerate(forms):
            entries += self._spans(axis, form)
        for plane, (pair, axes) in enumerate(zip(self._planes, self._layout.planes, strict=True)):
            a, b = (forms[axis] for axis in axes)
            matrix = self._slopes(a, pair) + self._slopes(b, pair)
            is_identity = self._is_identity(a, b, pair)
            ends = [[], []] if plane in steered else self._at_ends(plane) if is_identity else None
            angle = steered[plane].angle if plane in steered else 0  # so that it is found for each cell
            first, second = ends or ([*self._sweeps(plane, a, b)], [])
            entries += [(MAP, plane, *matrix, is_identity, len(first), len(second), angle), *first, *second]
        return entries

    def _sweeps(self, plane: int, a: Form, b: Form) -> Iterator[Entry]:
        pair = self._planes[plane]
        shared = [slot for slot in a.slopes if slot in b.slopes and slot not in pair]
        for slot in shared:
            yield SWEEP, plane, a.slopes[slot], b.slopes[slot], self._zero.at(slot)
        for form, direction in ((a, (1, 0)), (b, (0, 1))):
            yield SWEEP, plane, *(lift(self._tape, d) for d in direction), form.without([*pair, *shared])

    def _at_ends(self, plane: int) -> list[list[Entry]] | None:
        """If one sliced state steers a plane, the sweeps at each end of its slice. All else lies between.

        One form for the whole slice errs by its width times the noise, and these by its width squared.
        """
        builder, pair, tape = self._builder, self._planes[plane], self._tape
        moved = [builder.moved[axis] for axis in self._layout.planes[plane]]
        used = tape.ancestors(value.slot for value in moved)
        steering = [builder.states[k] for k in self._layout.sliced if builder.states[k].slot in used]
        if len(steering) != 1 or steering[0].slot in pair:
            return None
        state, choices = steering[0], []
        sags = [found for value in moved if (found := sag(value, state)) is not None]
        for end in ("lower_end", "upper_end"):
            fixed = [
                value.at(tape.substitute(value.slot, {state.slot: state.apply(end).slot})) for value in moved
            ]
            a, b = rough_forms(fixed, set(self._variables) - {state.slot})
            if len(sags) < 2 or not self._is_identity(a, b, pair):
                return None
            others = sorted({*a.slopes, *b.slopes} - {*pair})
            sweeps: list[Entry] = [
                (SWEEP, plane, *self._slopes(a, [s]), *self._slopes(b, [s]), state.at(s)) for s in others
            ]
            choices.append([*sweeps, (SWEEP, plane, a.offset + sags[0], b.offset + sags[1], lift(tape, 1))])
        return choices

    def _is_identity(self, a: Form, b: Form, pair: Sequence[int]) -> bool:
        matrix = self._slopes(a, pair) + self._slopes(b, pair)
        return [self._tape.exact(m.slot) for m in matrix] == [1, 0, 0, 1]

    def _next_range(self, axis: int, form: Form) -> Expr:
        """The plain range is as good as the form's, unless a state appears twice and could cancel."""
        value, states = self._builder.moved[axis], self._builder.states
        # Another state's slice is too narrow to matter.
        wide = [x.slot for k, x in enumerate(states) if k == axis or k not in self._layout.sliced]
        reach = self._tape.dependence([value.slot], wide)
        arguments = (self._tape.nodes[slot].args for slot in reach)
        twice = any(len(args) > 1 and reach[args[-2]] & reach[args[-1]] for args in arguments)
        return value.apply("meet", form.without(()).apply("or_entire")) if twice else value

    def _outputs(self) -> Iterator[Entry]:
        outputs = self._builder.outputs
        for quantity, (value, form) in enumerate(
            zip(outputs, self._forms(*outputs), strict=True), len(self._builder.states)
        ):
            yield VALUE, quantity, value.apply("meet", form.without(()).apply("or_entire"))
            yield from self._spans(quantity, form)

    def _cuts(self, root: Expr) -> Iterator[Entry]:
        nodes = self._tape.nodes
        reach = self._tape.dependence([root.slot], (slot for pair in self._planes for slot in pair))
        op, args, _ = nodes[root.slot]
        if op == "bearing":
            yield from self._wedge(args[0], args[1], self._recall(args[2], root.slot))
        # Interval arithmetic has already undone the operations above the first that joins two states.
        top = args[2] if op == "bearing" else args[0]
        while len(below := [arg for arg in nodes[top].args if reach[arg]]) == 1:
            top = below[0]
        for slot in (slot for slot in reach if len(reach[slot]) > 1):
            op, args, _ = nodes[slot]
            plane = next((k for k, pair in enumerate(self._planes) if reach[slot] == set(pair)), None)
            if op == "hypot" and plane is not None:
                forms, pair = self._forms(*map(root.at, args)), self._planes[plane]
                sides = [item for form in forms for item in (*self._slopes(form, pair), form.without(pair))]
                yield RING, plane, *sides, self._recall(slot, slot)
                if self._is_flat(args, pair):
                    continue
            if op == "atan2":
                yield from self._wedge(args[0], args[1], self._recall(slot, slot))
            if op == "ray":
                yield from self._wall(root.at(slot))
                if plane is not None:
                    continue
            if slot == top:
                yield from self._bands(root.at(slot), self._recall(slot, slot))

    def _is_flat(self, slots: Sequence[int], variables: Sequence[int]) -> bool:
        return not nonlinear_in(self._tape, slots, variables)

    def _recall(self, slot: int, if_narrowed: int) -> Expr:
        """A value as the backward pass left it, or empty where that pass had no need of it."""
        return self._zero.at(self._tape.record(Node("recall", (), (slot, if_narrowed))))

    def _bands(self, value: Expr, limits: Expr) -> Iterator[Entry]:
        (form,) = self._forms(value, rough=True)
        for plane, pair in enumerate(self._planes):
            if all(slot in form.slopes for slot in pair):
                yield BAND, plane, *self._slopes(form, pair), limits - form.without(pair)

    def _wedge(self, y: int, x: int, angle: Expr) -> Iterator[Entry]:
        """Less than half a turn of atan2(y, x) is exactly two half planes."""
        lo, hi = angle.apply("lower_end"), angle.apply("upper_end")
        limits = (hi - lo).apply("less", 3.125).apply("where", _NOT_NEGATIVE, ANYTHING)
        yield from self._bands(angle.at(y) * lo.apply("cos") - angle.at(x) * lo.apply("sin"), limits)
        yield from self._bands(angle.at(x) * hi.apply("sin") - angle.at(y) * hi.apply("cos"), limits)

    def _wall(self, ray: Expr) -> Iterator[Entry]:
        """A band along the walls that a ray may end on. The reading has ruled out all others."""
        _, args, walls = self._tape.nodes[ray.slot]
        x, y, angle, z = (self._recall(slot, ray.slot) for slot in (*args, ray.slot))
        normal, depth = (x.apply(op, y, angle, z, data=walls) for op in ("slant", "depth"))
        start = ray.at(args[0]) * normal.apply("cos") + ray.at(args[1]) * normal.apply("sin")
        yield from self._bands(start, depth - z * (angle - normal).apply("cos"))

    def _bend(self, root: Expr, column: int) -> Iterator[Entry]:
        """How much a reading's gradient turns across a cell: 0 if it is linear, up to 1 if it reverses."""
        op, args, _ = self._tape.nodes[root.slot]
        used = self._tape.ancestors(args[:1])
        bent = [self._builder.states[axis].slot for axis in sorted(self._layout.bent)]
        if op == "bearing" or self._is_flat(args[:1], bent):
            return
        fixed = {
            slot: root.at(slot).apply("middle").slot
            for slot in self._variables
            if slot in used and slot not in bent
        }
        value = root.at(self._tape.substitute(args[0], fixed))
        turn = steepest = self._zero
        for slot in (slot for slot in bent if slot in used):
            slope, state = derivative(value, slot), root.at(slot)
            turn += (slope - slope) * (state - state)
            steepest += slope * (state - state)
        yield BEND, column, turn, steepest
