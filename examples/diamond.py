"""Figure 2: the joint set of two variables that are not independent."""

import uvar as uv

net = uv.Network()
net.add("x", uv.Box(0, 5))
net.add("y", lambda x: uv.Box(abs(x - 2.5), 5 - abs(x - 2.5)))

joint = uv.infer(net).set("x", "y")
y = joint.project(1).bounds()
area = joint.volume()
x = uv.infer(net, {"y": 1}).set("x").bounds()
verdict = uv.independent(net, "x", "y")
print(f"y is in [{y.lo:z.3f}, {y.hi:.3f}]")
print(f"The area is from {area[0]:.3f} to {area[1]:.3f}")
print(f"Given y = 1, x is in [{x.lo:.3f}, {x.hi:.3f}]")
print(verdict)

figure = uv.plot(joint, names=["x", "y"], label="joint set")
uv.plot(uv.product(x, uv.Box(1, 1)), ax=figure.axes, label="x given y = 1")
impossible = uv.Finite([(verdict.counterexample["x"], verdict.counterexample["y"])])
uv.plot(impossible, "diamond.png", ax=figure.axes, label="counterexample")
