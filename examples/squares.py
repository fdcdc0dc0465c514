"""Figures 4 to 6: a point in the plane, and three readings that are each within 1 of it on both axes."""

import numpy as np
from matplotlib.figure import Figure

import uvar as uv

square = uv.Box([-1, -1], [1, 1])
readings = {"x2": [0, 0], "x3": [0.2, 0.1], "x4": [1.7, 1.2]}
net = uv.Network()
net.add("x1", uv.Box([-np.inf, -np.inf], np.inf))
for name in readings:
    net.add(name, lambda x1: x1 + square)

posterior = uv.infer(net, readings)
possible = posterior.set("x1")
printed = posterior.point_estimate(within=False)  # equation 41
capped = posterior.point_estimate()  # the same, with no square allowed to grow
box = possible.bounds()
print("x1 is from", box.lo.round(6), "to", box.hi.round(6))
for title, estimate in [("As printed", printed), ("Capped", capped)]:
    scales = np.round([estimate.scales[name] for name in readings], 6)
    print(f"{title}: {estimate['x1'].round(6)}, scales {scales}, possible: {estimate['x1'] in possible}")

figure = Figure(figsize=(9, 8.6), layout="constrained")
graph, *panels = figure.subplots(2, 2).flat
uv.plot(net, point=readings, ax=graph)
estimates = {"The posterior": None, "Scaled as printed": printed, "Scaled by at most 1": capped}
for ax, (title, estimate) in zip(panels, estimates.items(), strict=True):
    for name, reading in readings.items():
        scale = estimate.scales[name] if estimate else 1
        uv.plot(scale * square + reading, ax=ax, label=name)
    uv.plot(possible, ax=ax, names=["x1[0]", "x1[1]"], label="posterior", point=estimate and estimate["x1"])
    ax.set(title=title, aspect="equal", xlim=(-1.3, 3.4), ylim=(-1.3, 3.4))
figure.savefig("squares.png")
