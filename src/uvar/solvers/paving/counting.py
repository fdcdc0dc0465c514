"""What the states of the leaves say of the "at least" conditions above them."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uvar.compiled import Ints, kernel
from uvar.solvers.paving.forms import FALSE, NEEDED, OPEN, TRUE, States
from uvar.tape.conditions import AtLeast, Condition, Within


class Tree(NamedTuple):
    """Nodes are numbered from the leaves up, and the root is last. One may have several parents."""

    counts: Ints  # [node above the leaves, (its first child, the end of them, how many must hold)]
    children: Ints

    @staticmethod
    def of(top: AtLeast, leaves: Sequence[Within]) -> "Tree":
        places = {leaf: k for k, leaf in enumerate(leaves)}
        counts, children = list[tuple[int, int, int]](), list[int]()

        def added(condition: AtLeast) -> int:
            parts = [*map(place, condition.parts)]
            counts.append((len(children), len(children) + len(parts), condition.needed))
            children.extend(parts)
            return len(leaves) + len(counts) - 1

        @functools.cache
        def place(condition: Condition) -> int:
            if isinstance(condition, Within):
                return places[condition]
            is_plain = condition.needed == len(condition.parts) == 1
            return place(condition.parts[0]) if is_plain else added(condition)

        added(top)
        return Tree(np.array(counts, dtype=np.int64), np.array(children, dtype=np.int64))

    def settle(self, states: States, verdicts: States) -> None:
        """Give each box's verdict, unless that is FALSE already, and mark the leaves that it needs."""
        _settle(*self, states, verdicts, np.empty((2, states.shape[1] + len(self.counts)), np.int64))


@kernel
def _settle(counts: Ints, children: Ints, states: States, verdicts: States, scratch: Ints) -> None:
    # On the way up, a node is NEEDED if it can spare none of its open children.
    first, known, asked = states.shape[1], scratch[0], scratch[1]
    for b in range(len(states)):
        if verdicts[b] == FALSE:
            continue
        for leaf in range(first):
            known[leaf], asked[leaf] = states[b, leaf], TRUE
        for k in range(len(counts)):
            sure, possible, needed = 0, 0, counts[k, 2]
            for child in children[counts[k, 0] : counts[k, 1]]:
                sure += known[child] == TRUE
                possible += known[child] != FALSE
            undecided = NEEDED if possible == needed else OPEN
            known[first + k] = TRUE if sure >= needed else FALSE if possible < needed else undecided
            asked[first + k] = TRUE
        verdicts[b], asked[-1] = min(known[-1], OPEN), NEEDED
        for k in range(len(counts) - 1, -1, -1):
            demand = min(known[first + k], asked[first + k])
            if demand >= OPEN:
                for child in children[counts[k, 0] : counts[k, 1]]:
                    asked[child] = max(asked[child], demand)
        # A leaf that no open node asks about cannot change the verdict. As TRUE, it is not looked at again.
        for leaf in range(first):
            if states[b, leaf] >= OPEN:
                states[b, leaf] = asked[leaf]
