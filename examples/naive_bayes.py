"""Appendix E: the posterior is the prior, cut down by each reading's information map."""

import numpy as np

import uvar as uv

prior = uv.Ellipsoid([4, 4], 16 * np.eye(2))
sensors = {
    "range": lambda x: np.hypot(x[0], x[1]) + uv.Box(-0.5, 0.5),
    "bearing": lambda x: np.arctan2(x[1], x[0] + 2) + uv.Box(-0.15, 0.15),
    "height": lambda x: x[1] + uv.Box(-0.6, 0.6),
}
readings = {"range": 5.2, "bearing": 0.62, "height": 4.3}

net = uv.Network()
net.add("x", prior)
for name, sensor in sensors.items():
    net.add(name, sensor)
posterior = uv.infer(net, readings).set("x")

figure = uv.plot(prior, names=["east", "north"], label="prior", color="lightgrey")
intersection = prior
for name, sensor in sensors.items():
    information = uv.information(sensor, readings[name], domain=2)  # every x that could give the reading
    intersection = intersection & information
    uv.plot(prior & information, ax=figure.axes, label=name)
uv.plot(posterior, "naive_bayes.png", ax=figure.axes, label="posterior", color="black")

print(*net.local_independences(), sep="\n")
for title, found in [("The posterior", posterior), ("The intersection", intersection)]:
    box, (least, most) = found.bounds(), found.volume()
    print(f"{title} is from {box.lo.round(4)} to {box.hi.round(4)}, of area {least:.5f} to {most:.5f}")
