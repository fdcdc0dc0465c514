"""A tolerance stack-up: a spacer and a tilted link lie end to end in a housing. Do they always fit?"""

import numpy as np

import uvar as uv

net = uv.Network()  # millimetres and degrees
net.add("housing", 50 + uv.Box(-0.1, 0.1))
net.add("spacer", 15 + uv.Box(-0.05, 0.05))
net.add("link", 40 + uv.Box(-0.05, 0.05))
net.add("tilt", 30 + uv.Box(-1, 1))
net.add("gap", lambda housing, spacer, link, tilt: housing - spacer - link * np.cos(tilt * np.pi / 180))
net.add("rise", lambda link, tilt: link * np.sin(tilt * np.pi / 180) + uv.Box(-0.02, 0.02))  # a gauge

cases = {"as drawn": uv.infer(net), "with a rise of 20.2": uv.infer(net, {"rise": 20.2})}
figure, found = None, {}
for label, posterior in cases.items():
    gap, tilt = found[label] = [posterior.set(name).bounds() for name in ("gap", "tilt")]
    print(f"{label.capitalize()}, the tilt is in [{tilt.lo:.3f}, {tilt.hi:.3f}].")
    print(f"  The gap is in [{gap.lo:.4f}, {gap.hi:.4f}].")
    print("  The parts surely fit." if gap.lo > 0 else "  The parts may not fit.")
    figure = uv.plot(posterior, axes=["tilt", "gap"], point=False, label=label, ax=figure and figure.axes)
figure.axes[0].axhline(0, color="grey", linestyle="--")
figure.savefig("tolerances.png")
