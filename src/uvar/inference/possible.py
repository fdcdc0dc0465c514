"""What a problem's nodes allow: the set of some names' values, and whether there is any."""

import functools
import math
from collections.abc import Hashable, Iterable, Sequence

from uvar.inference import suspects
from uvar.inference.branches import Branch, branches, finite_budget, tables
from uvar.inference.problem import Problem
from uvar.inference.programs import program_of
from uvar.inference.regions import region_of
from uvar.models.maps import Shift
from uvar.models.nodes import Node
from uvar.sets.algebra import product
from uvar.sets.base import Set
from uvar.sets.finite import Finite
from uvar.sets.lazy import Convex, Implicit, set_of
from uvar.sets.union import union
from uvar.sets.values import Shape
from uvar.solvers.elimination import is_too_wide, possible_states
from uvar.tape.simplify import simplified

MANY_NAMES = 64  # finite ones. Fewer are quick to ask about one by one


def values(problem: Problem, nodes: Sequence[Node], names: Sequence[str], exact: bool) -> Set:
    """The joint set of some names. It is not `exact` if the rest of the network may be impossible."""
    finite = [name for name in names if name in problem.states]
    outputs = [name for name in names if name not in finite]
    shape = _shape(problem, outputs)
    found: dict[tuple[Hashable, ...], list[Set]] = {}
    verdicts = _Verdicts(problem, nodes)
    for branch in branches(problem, nodes, finite):
        states = tuple(problem.states[name][branch.states[name]] for name in finite)
        if outputs:
            part = _continuous(problem, nodes, branch._replace(exact=exact and branch.exact), outputs, shape)
            found.setdefault(states, []).append(part)
        elif states not in verdicts.proved and not verdicts.is_empty(branch, states):
            found[states] = []
    if not finite:
        return union(found.get((), []), shape)
    if not outputs:
        ordered = sorted(
            found, key=lambda own: [problem.states[n].index(s) for n, s in zip(finite, own, strict=True)]
        )
        return Finite.of_rows(
            map(_flat, ordered), _shape(problem, finite), exact and verdicts.proved == found.keys()
        )
    axes = [
        k for _, k in sorted((names.index(n), k) for k, n in enumerate(_owners(problem, finite + outputs)))
    ]
    joints = (product(Finite([_flat(states)]), union(parts, shape)) for states, parts in found.items())
    return union([joint.project(axes) for joint in joints], _shape(problem, names))


def finite_marginals(problem: Problem) -> dict[str, Set]:
    """Names' own sets in one pass each way, where all the nodes are tables. Some may be left out."""
    nodes, which, exact = problem.network.listed(), finite_budget(problem), True
    if any(node.cases for node in nodes):
        return {}
    budget = 0 if which is None else problem.budgets[which].wrong
    if (found := possible_states(tables(problem, nodes), budget)) is None:
        # A name with no reading below it may need few tables, and is better asked about alone.
        factors = tables(problem, [node for part in problem.parts for node in part])
        if len(factors) > MANY_NAMES:
            exact = not is_too_wide(factors)
            found = possible_states(factors, budget, exact)
    found = found or {}
    return {name: some_states(problem, name, found[name], exact) for name in problem.states if name in found}


def some_states(problem: Problem, name: str, places: Iterable[int], exact: bool = True) -> Set:
    rows = (_flat([problem.states[name][k]]) for k in places)
    return Finite.of_rows(rows, _own_shape(problem, name), exact)


def nothing(problem: Problem, names: Sequence[str]) -> Set:
    shape = _shape(problem, names)
    return Finite.empty(shape) if any(name in problem.states for name in names) else union([], shape)


def emptiness(problem: Problem, parts: Iterable[Sequence[Node]]) -> bool | None:
    """Is any of these separate parts impossible? True and False are both proved."""
    # Linear and finite parts cost no more together. A search over several others would multiply its work.
    plain, others = list[Node](), []
    for part in parts:
        if all(
            not node.switches and all(type(case) is Shift for case in node.cases.values()) for node in part
        ):
            plain += part
        else:
            others.append(part)
    answer: bool | None = False
    for nodes in [plain] * bool(plain) + others:
        verdicts = _Verdicts(problem, nodes)
        found = set()
        for branch in branches(problem, nodes, ()):
            found.add(verdicts.is_empty(branch, ()))
            if False in found:
                break
        if found <= {True}:
            return True
        answer = answer if False in found else None
    return answer


class _Verdicts:
    """Whether branches are impossible. Those that agree on the switches share one answer."""

    def __init__(self, problem: Problem, nodes: Sequence[Node]) -> None:
        self.problem, self.nodes = problem, nodes
        self.switches = [*{name for node in nodes for name in node.switches}]
        self.is_finite = not any(node.cases for node in nodes)
        self.proved: set[tuple[Hashable, ...]] = set()
        self._known: dict[Hashable, bool | None] = {}

    def is_empty(self, branch: Branch, label: tuple[Hashable, ...]) -> bool | None:
        key = (
            branch.spent,
            *(branch.states.values() if branch.coded else map(branch.states.get, self.switches)),
        )
        if self.is_finite:
            self._known[key] = False if branch.exact else None
        elif key not in self._known:
            self._known[key] = _continuous(self.problem, self.nodes, branch, [], (0,)).emptiness()
        if self._known[key] is False:
            self.proved.add(label)
        return self._known[key]


def _continuous(
    problem: Problem, nodes: Sequence[Node], branch: Branch, outputs: Sequence[str], shape: Shape
) -> Set:
    if owned := program_of(problem, nodes, branch, outputs):
        return Convex(owned.program, shape)
    found = set_of(region := simplified(region_of(problem, nodes, branch, outputs)), shape)
    if isinstance(found, Implicit) and (doubted := suspects.doubted_of(problem, nodes, branch, outputs)):
        found.bounded_by = functools.partial(suspects.hull, doubted, region)
    return found


def _own_shape(problem: Problem, name: str) -> Shape:
    if name in problem.shapes:
        return problem.shapes[name]
    first = problem.states[name][0]
    return (len(first),) if isinstance(first, tuple) else ()


def _shape(problem: Problem, names: Sequence[str]) -> Shape:
    return _own_shape(problem, names[0]) if len(names) == 1 else (len(_owners(problem, names)),)


def _owners(problem: Problem, names: Sequence[str]) -> list[str]:
    """The name that each axis of a joint set belongs to."""
    return [name for name in names for _ in range(math.prod(_own_shape(problem, name)))]


def _flat(states: Iterable[Hashable]) -> tuple[Hashable, ...]:
    return tuple(item for state in states for item in (state if isinstance(state, tuple) else (state,)))
