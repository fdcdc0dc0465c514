import itertools

import numpy as np
import pytest
from random_networks import agreeing, evidence_for, finite_network

import uvar as uv
from uvar.solvers import elimination


@pytest.mark.parametrize("seed", range(40))
def test_sets_conflicts_and_estimates_equal_enumeration(seed):
    rng = np.random.default_rng(seed)
    net, rows, states = finite_network(rng, 7)
    evidence, wrong = evidence_for(rng, states, rng.integers(6)), seed % 3 == 2
    posterior, left = uv.infer(net, evidence, outliers=int(wrong)), agreeing(rows, evidence, wrong)
    for name in states:
        found = posterior.set(name)
        assert set(found) == {row[name] for row in left} and found.kind == "exact"
    assert all(set(own) == {row[name] for row in left} for name, own in posterior.marginals().items())
    names = [*map(str, rng.permutation([*states])[:3])]
    assert set(posterior.set(*names)) == {tuple(map(row.get, names)) for row in left}
    if left:
        assert posterior.conflict() is None
        assert posterior.wrong() == [
            n for n, value in evidence.items() if all(row[n] != value for row in left)
        ]
        assert evidence | posterior.point_estimate() in left
    else:
        group = {name: evidence[name] for name in posterior.conflict()}
        assert posterior.conflict().minimal and not agreeing(rows, group, wrong)
        for name in group:
            assert agreeing(rows, {n: value for n, value in group.items() if n != name}, wrong)


@pytest.mark.parametrize("seed", range(10))
def test_a_starved_budget_gives_a_wider_set_and_says_so(seed, monkeypatch):
    monkeypatch.setattr(elimination, "MAX_ENTRIES", 4)
    rng = np.random.default_rng(seed)
    net, rows, states = finite_network(rng, 8)
    evidence = {name: rows[0][name] for name in ("n6", "n7")}
    for name in states:
        found, truth = uv.infer(net, evidence).set(name), {row[name] for row in agreeing(rows, evidence)}
        assert set(found) >= truth and (set(found) == truth or found.kind == "outer")


@pytest.mark.parametrize("seed", range(10))
def test_d_separation_implies_that_the_set_factorises(seed):
    rng = np.random.default_rng(seed)
    net, rows, states = finite_network(rng, 6)
    for a, b in itertools.combinations(states, 2):
        given = [n for n in states if n not in (a, b) and rng.random() < 0.4]
        triples = {(row[a], row[b], tuple(map(row.get, given))) for row in rows}
        if net.d_separated(a, b, given=given):
            assert all((p, q, z) in triples for p, _, z in triples for _, q, w in triples if z == w)
    for node, others, given in net.local_independences():
        assert net.d_separated(node, others, given)


def test_colliders():
    net = uv.Network()
    net.add("a", uv.Finite([False, True]))
    net.add("b", uv.Finite([False, True]))
    net.add("c", lambda a, b: a or b)
    net.add("d", lambda c: c)
    assert net.d_separated("a", "b")
    assert not any(
        [net.d_separated("a", "b", "c"), net.d_separated("a", "b", ["d"]), net.d_separated("a", "c")]
    )
    assert set(uv.infer(net, {"d": True, "b": False}).set("a")) == {True}


def test_impossible_evidence_empties_an_unrelated_node():
    net = uv.Network()
    net.add("a", uv.Finite([0, 1]))
    net.add("b", lambda a: a)
    net.add("c", uv.Finite(["p", "q"]))
    net.add("x", uv.Box(0, 1))
    posterior = uv.infer(net, {"a": 0, "b": 1, "c": "p"})
    assert posterior.set("c").is_empty() and posterior.set("x").is_empty()
    assert posterior.conflict() == ("a", "b")


def test_labels_are_not_positions():
    net = uv.Network()
    net.add("gear", uv.Finite([1, 0]))
    net.add("sound", lambda gear: {"loud"} if gear == 1 else {"quiet", "loud"})
    assert list(uv.infer(net, {"gear": 1}).set("sound")) == ["loud"]
    assert list(uv.infer(net, {"sound": "quiet"}).set("gear")) == [0]


def test_a_long_chain_with_few_joint_points():
    net = uv.Network()
    net.add("s0", uv.Finite([0, 1]))
    for k in range(1, 300):
        net.add(f"s{k}", lambda s: 1 - s, parents=[f"s{k - 1}"])
    assert len(uv.infer(net).set(*net.nodes)) == 2
    assert uv.infer(net, {"s0": 0, "s17": 1, "s299": 0}).conflict() in [("s0", "s299"), ("s17", "s299")]


def test_arithmetic_on_finite_sets_stays_finite():
    net = uv.Network()
    net.add("a", uv.Finite([0, 10]))
    net.add("b", lambda a: a + uv.Finite([0, 1]))
    net.add("c", lambda b: "odd" if b % 2 else "even")
    assert set(uv.infer(net, {"c": "odd"}).set("b")) == {1, 11}


def test_a_joint_root_and_a_reading_that_is_a_set():
    net = uv.Network()
    net.add(("road", "tyre"), uv.Finite([("dry", "slick"), ("wet", "rain"), ("snow", "rain")]))
    assert set(uv.infer(net, {"road": {"wet", "snow"}}).set("tyre")) == {"rain"}
    assert not net.d_separated("road", "tyre")


@pytest.mark.parametrize("seed", range(40))
def test_all_marginals_at_once_equal_enumeration(seed):
    rng = np.random.default_rng(seed)
    net, rows, states = finite_network(rng, size=8)
    evidence = evidence_for(rng, states, seed % 4)
    found = {name: {*values} for name, values in uv.infer(net, evidence).marginals().items()}
    assert found == {n: {row[n] for row in agreeing(rows, evidence)} for n in states if n not in evidence}


@pytest.mark.parametrize("limit", [2**23, 2000, 30])
@pytest.mark.parametrize("seed", range(10))
def test_large_cliques_of_costs_equal_their_sum_or_hold_it(seed, limit, monkeypatch):
    monkeypatch.setattr(elimination, "MAX_ENTRIES", limit)
    rng = np.random.default_rng(seed)
    sizes, factors = rng.permutation([1, 2, 2, 3, 3, 4, 5, 6, 7]), []
    whole, places = np.zeros(sizes), np.indices(sizes)
    for scope in [*(rng.permutation(9)[: rng.integers(4)].tolist() for _ in range(30)), *zip(range(9))]:
        table = rng.choice([0, 1, np.inf], sizes[[*scope]], p=[0.8, 0.1, 0.1] if scope else [0.9, 0.1, 0])
        factors.append(elimination.Factor((*scope,), np.array(table)))
        whole = whole + table[(*places[[*scope]],)]
    least, budget = whole.min(axis=(3, 4, 5, 6, 7, 8)), min(whole.min(), 9) + 1
    found = elimination.affordable(factors, [0, 1, 2], budget, 1000)
    costs = dict(zip(zip(*found.states.values(), strict=True), found.costs, strict=True))
    truth = {(*place,): least[(*place,)] for place in np.argwhere(least <= budget)}
    assert all(costs[place] <= cost for place, cost in truth.items()) and (found.exact or limit < 2**23)
    if found.exact:
        assert costs == truth
    possible = elimination.possible_states(factors, budget, exact=False)
    assert all({*possible[v]} >= {*places[v][whole <= budget]} for v in range(9))
    if limit == 2**23:
        best = elimination.cheapest(factors)
        assert (whole[(*map(best.get, range(9)),)] if best else np.inf) == whole.min()
        assert all({*possible[v]} == {*places[v][whole <= budget]} for v in range(9))


@pytest.mark.parametrize("entries", [27, 2**23])
def test_the_marginals_of_a_grid_hold_the_truth_and_say_if_they_are_outer(monkeypatch, entries):
    monkeypatch.setattr(elimination, "MAX_ENTRIES", entries)
    rng, net, truth = np.random.default_rng(0), uv.Network(), []
    for k in range(80):
        parents = [j for j in (k - 1, k - 6) if j >= 0]
        net.add(f"x{k}", lambda *x: uv.Finite([sum(x) % 3, (sum(x) + 1) % 3]), [f"x{j}" for j in parents])
        net.add(f"y{k}", lambda x: uv.Finite([x, (x + 2) % 3]), [f"x{k}"])
        truth.append((sum(truth[j] for j in parents) + int(rng.integers(2))) % 3)
    evidence = {f"y{k}": (x + 2 * int(rng.integers(2))) % 3 for k, x in enumerate(truth)}
    found = uv.infer(net, evidence).marginals()
    assert all(x in {*found[f"x{k}"]} for k, x in enumerate(truth))
    assert {own.kind for own in found.values()} == {"outer" if entries == 27 else "exact"}
    assert max(map(len, found.values())) == 2
