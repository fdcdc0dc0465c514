"""Random networks, with readings that many exact assignments agree with."""

import decimal
import functools

import numpy as np
from random_networks import agreeing, evidence_for, finite_network
from random_systems import READINGS

import uvar as uv
from hunts import algebra
from hunts.algebra import CONVEX, around, plain_set, random_centre, random_matrix, random_units
from hunts.exact import (
    CURVED,
    UNARY,
    above,
    below,
    decimals,
    evaluate,
    floats,
    is_defined,
    pick,
    random_formula,
)
from hunts.tally import Points

_NUMPY = {name: getattr(np, name) for name in (*UNARY, "arctan2", "where")} | {
    "hypot": lambda *sides: functools.reduce(np.hypot, sides),
    "atan2": np.arctan2,
    "min": np.minimum,
    "max": np.maximum,
}


class Draft:
    """A network, and its assignments: an array of rows for each unread node."""

    def __init__(self, rng, count, readings):
        self.rng, self.count, self.net = rng, count, uv.Network()
        self.values, self.units, self.evidence = {}, {}, {}
        self.outliers = pick(rng, 0, 0, 0, 1, 2) if readings < 8 else 0
        # Each assignment has its own choice of wrong readings.
        choices = rng.integers(readings, size=(pick(rng, 1, 2), self.outliers))
        self.excused = choices[rng.integers(len(choices), size=count)]
        self.modes = rng.integers(3, size=count) if readings < 8 and rng.random() < 0.3 else None
        if self.modes is not None:
            self.net.add("mode", uv.Finite(["m0", "m1", "m2"]))

    def root(self, name, n, kinds):
        units = self.units[name] = random_units(self.rng, n)
        held, self.values[name] = algebra.random_set(
            self.rng, units, self.count, pick(self.rng, 0, 0, 1), kinds
        )
        self.net.add(name, held if self.rng.random() < 0.85 else uv.Box([-np.inf] * n, [np.inf] * n))

    def maps(self, make):
        """One function of the parents, or one for each mode, and its exact values."""
        if self.modes is None or self.rng.random() < 0.4:
            return *make(), []
        functions, values = zip(*(make() for _ in range(3)), strict=True)
        chosen = np.array(values)[self.modes, np.arange(self.count)]
        return lambda *args: functions[int(args[-1][1])](*args[:-1]), chosen, ["mode"]

    def linear(self, parents, units):
        matrices = [random_matrix(self.rng, units, self.units[parent]) for parent in parents]
        values = sum(self.values[parent] @ matrix.T for parent, matrix in zip(parents, matrices, strict=True))
        return lambda *args: sum(floats(m) @ x for m, x in zip(matrices, args, strict=True)), values

    def curved(self, parents, units):
        """Formulas see each number in its own unit, from near the first assignment."""
        known, views = {}, []
        for k, parent in enumerate(parents):
            for j, (column, unit) in enumerate(zip(self.values[parent].T, self.units[parent], strict=True)):
                known[f"v{k}_{j}"] = column
                views.append(f"((v{k}_{j} - {float(round(column[0] / unit) * unit)!r}) / {float(unit)!r})")
        for _ in range(20):
            usual = pick(self.rng, *READINGS).format(**{c: pick(self.rng, *views) for c in "abc"})
            chosen = pick(self.rng, usual, random_formula(self.rng, views, 3))
            formula = f"{float(units[0])!r} * ({chosen} + 0 * {views[0]})"
            with decimal.localcontext(CURVED):
                values = evaluate(formula, known | {"p": decimals(0.7)}, self.count)
                if is_defined(values).all():
                    break
        else:
            return self.linear(parents, units)

        def function(*args):
            names = {f"v{k}_{j}": x for k, vector in enumerate(args) for j, x in enumerate(vector)}
            with np.errstate(all="ignore"):
                return np.stack([eval(formula, _NUMPY | {"p": 0.7}, names)])

        return function, values[:, None]

    def hidden(self, name, parents, units, make, kinds):
        function, values, more = self.maps(lambda: make(parents, units))
        noise, errors = plain_set(self.rng, pick(self.rng, *kinds), 0 * units, units / 10, self.count)
        self.net.add(name, lambda *args: function(*args) + noise, parents=parents + more)
        self.values[name], self.units[name] = values + errors, units

    def reading(self, parents, units, make, kinds):
        """The noise is a set that only just holds what the assignments need of it."""
        rng, name = self.rng, f"y{len(self.evidence)}"
        function, values, more = self.maps(lambda: make(parents, units))
        values = values[(self.excused != len(self.evidence)).all(axis=1)]
        if not len(values):
            values = random_centre(rng, units)[None]
        if rng.random() < 0.2:
            self.net.add(name, function, parents=parents + more)
            self.evidence[name] = uv.Box(below(values.min(axis=0)), above(values.max(axis=0)))
        else:
            self.evidence[name] = floats(values[0])
            noise = around(rng, pick(rng, *kinds), decimals(self.evidence[name]) - values, units)
            self.net.add(name, lambda *args: function(*args) + noise, parents=parents + more)

    def ask(self, tally, subject):
        rng, posterior = self.rng, uv.infer(self.net, self.evidence, outliers=self.outliers)
        subject += ", mixed" * (self.modes is not None) + ", outliers" * bool(self.outliers)
        if self.outliers:
            self._blame(tally, subject, int(rng.integers(self.outliers)))
        names = [str(name) for name in rng.permutation([*self.values])[: pick(rng, 1, 1, 2)]]
        points = Points(np.hstack([self.values[name] for name in names]))
        if len(self.values) < 10 or rng.random() < 0.3:
            tally.questions(subject, points, posterior.set(*names), rng, slow=0.15)
        if self.modes is not None:
            mode, joint = f"m{self.modes[0]}", posterior.set("mode", *names)
            tally.check(subject, "contains", 1, mode in posterior.set("mode"), mode)
            tally.questions(subject, points.take(self.modes == self.modes[0]), joint.given({0: mode}), rng, 0)
        if len(self.values) >= 10 or rng.random() < 0.5:
            marginals = posterior.marginals()
            for name, values in self.values.items():
                box = marginals[name].bounds()
                tally.bounds(subject, Points(values), box.lo, box.hi, read=decimals, where=f"{name}, ")
        tally.check(subject, "is_empty", 1, posterior.conflict() is None)
        for name in posterior.wrong() if self.outliers else ():
            tally.check(subject, "outliers", 1, (self.excused == int(name[1:])).any(axis=1).all(), name)

    def _blame(self, tally, subject, allowed):
        """With too small a budget, no assignment may fit a group that is said to conflict."""
        if group := uv.infer(self.net, self.evidence, outliers=allowed).conflict():
            wrong = sum((self.excused == int(name[1:])).any(axis=1) for name in group)
            tally.check(subject, "conflict", 1, wrong.min() > allowed, group)


def _small(rng, tally, is_curved):
    readings = rng.integers(1, 6)
    draft = Draft(rng, pick(rng, 1, 2, 4, *([30, 300] if is_curved else [5000, 10_000, 20_000])), readings)
    kinds = pick(rng, ("box",), CONVEX, (*CONVEX, "sublevel") if is_curved else CONVEX)

    def node():
        parents = [str(name) for name in rng.permutation([*draft.values])[: pick(rng, 1, 1, 2)]]
        if is_curved and rng.random() < 0.7:
            return parents, random_units(rng, 1), draft.curved, kinds
        return parents, random_units(rng, pick(rng, 1, 2)), draft.linear, kinds

    for k in range(pick(rng, 1, 1, 2)):
        draft.root(f"r{k}", pick(rng, 1, 2, 2, 3), CONVEX)
    for k in range(pick(rng, 0, 0, 1, 3)):
        draft.hidden(f"h{k}", *node())
    for _ in range(readings):
        draft.reading(*node())
    draft.ask(tally, "infer, paved" if is_curved else "infer, convex")


convex, paved = functools.partial(_small, is_curved=False), functools.partial(_small, is_curved=True)


def chain(rng, tally):
    """Or a tree or star. It is long enough for the banded methods, or for propagation if a reading bends."""
    bends = pick(rng, 0, 0, 0.3)
    length = pick(rng, 10, 20) if bends else pick(rng, 12, 30, 60)
    draft, kinds = (
        Draft(rng, pick(rng, 1, 3, 20, *[200] if bends else [3000] * 3), length),
        pick(rng, ("box",), ("box", "zonotope", "polytope")),
    )
    draft.root("x0", 2, kinds)
    units = draft.units["x0"]
    matrix = (
        pick(rng, decimals([[1, 0.1], [0, 1]]), decimals([[0.6, 0.8], [-0.8, 0.6]])) * units[:, None] / units
    )

    def move(parents, _):
        return lambda x: floats(matrix) @ x, draft.values[parents[0]] @ matrix.T

    parent, bias = (
        pick(rng, *[lambda k: k - 1] * 2, lambda k: k // 3, lambda _: 0),
        pick(rng, [], [], ["bias"]),
    )
    for name in bias:
        draft.root(name, 1, ("box",))
    for k in range(1, length):
        draft.hidden(f"x{k}", [f"x{parent(k)}"], units, move, kinds)
        draft.reading(
            [f"x{k}", *bias], units[:1], draft.curved if rng.random() < bends else draft.linear, ("box",)
        )
    draft.ask(tally, "infer, paved chain" if bends else "infer, convex chain")


def finite(rng, tally):
    net, every, states = finite_network(rng, rng.integers(3, 9), pick(rng, 2, 3, 4))
    evidence, outliers = evidence_for(rng, states, pick(rng, 0, 1, 2, 4)), pick(rng, 0, 0, 1)
    posterior, rows = uv.infer(net, evidence, outliers=outliers), agreeing(every, evidence, outliers)
    subject, unread = "infer, finite" + ", outliers" * outliers, [n for n in states if n not in evidence]
    for name, held in posterior.marginals().items():
        for value in {row[name] for row in rows}:
            tally.check(subject, "contains", 1, held.contains(value), (name, value), sharp=1)
    if len(names := unread[: rng.integers(2, 5)]) > 1:
        joint = posterior.set(*names)
        for point in {tuple(row[name] for name in names) for row in rows}:
            tally.check(subject, "contains", 1, joint.contains(point), point, sharp=1)
    if (group := posterior.conflict()) is not None:
        fitting = agreeing(every, {name: evidence[name] for name in group}, outliers)
        tally.check(subject, "conflict", 1, not fitting, group)
    for name in posterior.wrong() if outliers and rows else ():
        tally.check(subject, "outliers", 1, all(row[name] != evidence[name] for row in rows), name)
