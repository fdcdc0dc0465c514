"""A region as the tables that the kernels read."""

import functools

import numpy as np

from uvar.compiled import Flags, Floats, Ints
from uvar.solvers.paving.counting import Tree
from uvar.solvers.paving.examining import Batch, Bench, Groups, examine
from uvar.solvers.paving.forms import FALSE, OPEN, SLOPES, Leaves, States
from uvar.solvers.paving.templates import grouped, recorded
from uvar.tape.assembly import Assembler
from uvar.tape.conditions import Region, Within, all_of, flattened, leaves
from uvar.tape.graph import Tape
from uvar.tape.walls import Walls

# Work is counted, not timed, so that answers repeat. A unit is about a nanosecond on one core.
DEFAULT_WORK, AMPLE_WORK = 8 * 10**8, 2 * 10**10
MEMORY = 10**9  # bytes
FEW = 16  # variables, up to which all may be split and the dense simplex method pays
_COLUMNS = 120
_FORM_NUMBERS = 1 << 19  # in one batch, so that they stay in the cache
_CALL = 40_000  # the work that Python does round a batch
_MAP = 1500  # for each box, the work of a ray or of a test of being inside a map


class Problem:
    """The region's outputs must be distinct variables. They are the first axes, and the hidden ones follow.

    `continuity` adds the tests that a proof of existence needs.
    """

    def __init__(self, region: Region, continuity: bool) -> None:
        top = all_of(flattened(region.conditions))
        given = [*dict.fromkeys(leaves([top]))]
        shapes = grouped(region.tape, given)
        groups = [group for alike in shapes.values() for group in alike]
        hidden = sorted({slot for group in groups for slot in group.variables} - {*region.outputs})
        axes = {slot: k for k, slot in enumerate([*region.outputs, *hidden])}
        self.slots, self.outputs, self.size = [*axes], len(region.outputs), len(axes)

        tape = Tape()
        sizes = [
            (len(first.variables), len(first.constants), len(first.leaves)) for first, *_ in shapes.values()
        ]
        self._inputs = max((width + count + 2 * roots for width, count, roots in sizes), default=1)
        assembler = Assembler(tape, [str(k) for k in range(self._inputs)], {})
        templates, results, table, places = [], list[int](), [], list[tuple[int, int, int]]()
        used, curved, constants, self._form_size = list[int](), list[bool](), list[tuple[float, float]](), 0
        for t, ((shape, alike), (width, count, roots)) in enumerate(zip(shapes.items(), sizes, strict=True)):
            template = recorded(tape, shape, width, count, continuity)
            forms = assembler.add(template.results)
            contractor = assembler.add(template.constraints, [""], reversible=True)
            templates.append((forms.start, forms.stop, contractor.stop, roots, count, len(results)))
            results += [forms.rows[slot] for slot in template.results]
            for group in alike:
                table.append((t, len(places), len(constants)))
                for _ in group.leaves:
                    places.append((self._form_size, len(used), width))
                    self._form_size += SLOPES + width
                used += [axes[slot] for slot in group.variables]
                curved += template.curved
                constants += [number[1:] for number in group.constants]
        self._machine = assembler.machine(0)
        self.groups = Groups(
            _table(templates, 6),
            np.array(results, dtype=np.int64),
            _table(table, 3),
            np.reshape(constants, (-1, 2)),
        )
        self.conditions = [given[k] for group in groups for k in group.leaves]
        behind = region.tape.ancestors(c.slot for c in given)
        self._map_work = _MAP * sum(isinstance(region.tape.nodes[slot].data, Walls) for slot in behind)
        self.tree = Tree.of(top, self.conditions)
        self.leaves = Leaves(
            _table(places, 3),
            np.array(used, dtype=np.int64),
            np.array(curved, dtype=bool),
            np.reshape([(*c.lo[1:], *c.hi[1:]) for c in self.conditions], (-1, 4)).astype(float),
            np.array([c.angle for c in self.conditions], dtype=bool),
        )
        self.batch_size = max(8, min(4096, _FORM_NUMBERS // max(1, self._form_size)))
        # What the plainest conditions say of each variable: where it may be, and where it surely may.
        self.domain, self.core = np.tile([-np.inf, np.inf], (2, self.size, 1))
        for c in top.parts:
            if isinstance(c, Within) and c.slot in axes and not c.angle:
                for box, lo, hi in ((self.domain, c.lo.lo, c.hi.hi), (self.core, c.lo.hi, c.hi.lo)):
                    box[axes[c.slot]] = max(lo, box[axes[c.slot], 0]), min(hi, box[axes[c.slot], 1])

    @functools.cached_property
    def users(self) -> Ints:
        """The group of each entry of `leaves.axes`."""
        return np.arange(len(self.groups.table)).repeat(self.leaves.places[self.groups.table[:, 1], 2])

    @functools.cached_property
    def hubs(self) -> Flags:
        """The variables that a good share of the groups use, as they do a curve's parameters."""
        return np.bincount(self.leaves.axes, minlength=self.size) > max(10, len(self.groups.table) // 8)

    def is_chain(self) -> bool:
        """Whether there are many variables, and paths between them that miss the hubs."""
        if self.size <= FEW:
            return False
        users, axes = (array[~self.hubs[self.leaves.axes]] for array in (self.users, self.leaves.axes))
        linking = np.bincount(users)[users] > 1
        return bool((np.bincount(axes[linking]) > 1).sum() > FEW // 2)

    def start(self) -> tuple[Floats, States]:
        """The first box and its states, or no box if the conditions are plainly false."""
        states, verdicts = np.full((1, len(self.conditions)), OPEN, dtype=np.int8), np.full(1, OPEN, np.int8)
        self.tree.settle(states, verdicts)
        lo, hi = self.domain.T
        count = int(verdicts[0] != FALSE and ((lo <= hi) & (lo < np.inf) & (hi > -np.inf)).all())
        return self.domain[None][:count].copy(), states[:count]

    def batch(self, boxes: Floats, states: States) -> Batch:
        return Batch(
            boxes, states, np.full(len(boxes), OPEN, np.int8), np.empty((len(boxes), self._form_size))
        )

    def bench(self) -> Bench:
        rows = len(self._machine.values)
        values, narrowed = np.empty((rows, 2, _COLUMNS)), np.empty((rows, _COLUMNS), dtype=bool)
        machine = self._machine._replace(values=values, narrowed=narrowed)
        return Bench(
            machine,
            np.empty((self._inputs, 2, _COLUMNS)),
            np.empty((_COLUMNS, 2), np.int64),
            np.zeros((1, 2)),
        )

    def examine(self, boxes: Floats, states: States, narrowing: bool = True) -> tuple[Batch, int]:
        """Update boxes and their states in place, and count the work.

        Without `narrowing`, the boxes are kept whole and each leaf's state is its own.
        """
        batch = self.batch(boxes, states)
        work = examine(
            self.leaves, self.groups, self.bench(), batch, 0, len(self.groups.table), len(boxes), narrowing
        )
        if narrowing:
            self.tree.settle(states, batch.verdicts)
        each = 150 + 7 * len(self.conditions) + len(self.tree.children) + 10 * self.size + self._map_work
        return batch, 2 * work + len(boxes) * each + _CALL


def _table(rows: object, width: int) -> Ints:
    return np.array(rows, dtype=np.int64).reshape(-1, width)
