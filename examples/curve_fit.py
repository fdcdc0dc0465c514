"""Fit a decay to readings whose errors are bounded: all possible parameters, and all possible curves."""

import numpy as np
from matplotlib.figure import Figure

import uvar as uv

ERROR = 0.25


def curve(height, rate, t):
    return height * np.exp(-rate * t)


times = np.linspace(0.5, 4, 8)
readings = curve(5, 0.6, times) + np.random.default_rng(1).uniform(-ERROR, ERROR, len(times))
grid = np.linspace(0, 6, 13)  # where the curve is bounded; the picture joins these with lines

net = uv.Network()
net.add("height", uv.Box(0, 20))
net.add("rate", uv.Box(0, 5))
net.add("readings", lambda height, rate: curve(height, rate, times) + uv.Box(-ERROR, ERROR))
net.add("curve", lambda height, rate: curve(height, rate, grid))

posterior = uv.infer(net, {"readings": readings})
box = posterior.set("height", "rate").bounds()
band = posterior.set("curve").bounds()
best = posterior.point_estimate()
for k, name in enumerate(["height", "rate"]):
    print(f"The {name} is in [{box.lo[k]:.4f}, {box.hi[k]:.4f}], and its estimate is {best[name]:.4f}")
print(f"At time {grid[-1]:g} the curve is in [{band.lo[-1]:.4f}, {band.hi[-1]:.4f}]")

figure = Figure(figsize=(9, 3.8), layout="constrained")
left, right = figure.subplots(1, 2)
uv.plot(posterior, axes=["height", "rate"], point=best, ax=left, label="possible parameters")
right.fill_between(grid, band.lo, band.hi, alpha=0.35, label="possible curves")
right.errorbar(times, readings, ERROR, fmt=".", color="black", label="readings")
right.set(xlabel="time")
right.legend()
figure.savefig("curve_fit.png")
