"""Figure 1b: a robot in a tunnel reads three distances, and knows neither its place nor its heading."""

import numpy as np
from matplotlib.figure import Figure

import uvar as uv

tunnel = uv.Polygon([(0, -4), (3, -4), (3, 0), (12, 0), (12, 7), (9, 7), (9, 3), (0, 3)])
beams = np.radians([90, 0, -90])  # left, ahead and right
truth = [1.6, 1.4, 0.05]
readings = tunnel.ray(truth[0], truth[1], truth[2] + beams) + np.array([0.1, -0.15, 0.05])

net = uv.Network()
net.add("place", tunnel)
net.add("heading", uv.angle())
net.add("distances", lambda place, heading: tunnel.ray(*place, heading + beams) + uv.Box(-0.3, 0.3))

posterior = uv.infer(net, {"distances": readings})
regions = sorted(
    posterior.set("place", resolution=0.02).components(), key=lambda region: region.bounds().lo[0]
)

figure = Figure(figsize=(8, 7), layout="constrained")
ax = figure.subplots()
uv.plot(tunnel, ax=ax, names=["x", "y"], label="tunnel", color="silver")
for name, region in zip("AB", regions, strict=True):
    box = region.bounds()
    print(f"Region {name} is from {box.lo.round(2)} to {box.hi.round(2)}")
    uv.plot(region, ax=ax, label=name)
for angle, distance in zip(truth[2] + beams, readings, strict=True):
    end = np.add(truth[:2], [distance * np.cos(angle), distance * np.sin(angle)])
    ax.plot([truth[0], end[0]], [truth[1], end[1]], "k:")
ax.plot(*truth[:2], "ko")
ax.set(title="Three distances leave two regions", aspect="equal")
figure.savefig("tunnel.png")
