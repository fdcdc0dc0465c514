"""Random finite networks, with their joint sets by brute force."""

import itertools

import uvar as uv


def finite_network(rng, size=6, most_states=3):
    """A network, and each of its possible assignments as a dict."""
    net, rows, states = uv.Network(), [{}], {}
    for k in range(size):
        name = f"n{k}"
        parents = [p for p in states if rng.random() < 0.4][:3]
        labels = [f"s{j}" for j in range(most_states)] if k % 2 else [*range(most_states, 0, -1)]
        table = {
            key: [s for s in labels if rng.random() < 0.45] or [labels[rng.integers(len(labels))]]
            for key in itertools.product(*map(states.get, parents))
        }
        states[name] = [s for s in labels if any(s in row for row in table.values())]
        net.add(name, lambda *key, table=table: uv.Finite(table[key]), parents=parents)
        rows = [row | {name: s} for row in rows for s in table[tuple(map(row.get, parents))]]
    return net, rows, states


def evidence_for(rng, states, count):
    return {str(n): states[n][rng.integers(len(states[n]))] for n in rng.permutation([*states])[:count]}


def agreeing(rows, evidence, wrong=0):
    return [row for row in rows if sum(row[name] != value for name, value in evidence.items()) <= wrong]
