"""Figure 1c: the chances of heads q that some tosses leave possible, at 95% confidence."""

import numpy as np
from matplotlib.figure import Figure

import uvar as uv


def divergence(p, q):
    """The Kullback-Leibler divergence of a coin p from a coin q."""
    return sum(a * np.log(a / b) for a, b in [(p, q), (1 - p, 1 - q)] if a > 0)


def chances(heads, tosses):
    return uv.Sublevel(lambda q: tosses * divergence(heads / tosses, q), np.log(2 / 0.05), uv.Box(0, 1))


figure = Figure(figsize=(6.4, 5), layout="constrained")
top, bottom = figure.subplots(2, sharex=True, height_ratios=[2, 1])
found = {}
for heads, tosses, colour in [(30, 100, "C0"), (0, 20, "C1")]:
    label = f"{heads} heads in {tosses}"
    box = found[heads, tosses] = chances(heads, tosses).bounds()
    print(f"{label}: q is in [{box.lo:.6f}, {box.hi:.6f}]")

    q = np.linspace(0.001, 0.6, 300)
    top.plot(q, tosses * divergence(heads / tosses, q), color=colour)
    uv.plot(chances(heads, tosses), ax=bottom, names="q", label=label, color=colour)
top.axhline(np.log(2 / 0.05), color="grey", linestyle="--")
top.set(ylim=(0, 10), ylabel="tosses times divergence")
figure.savefig("coin.png")
