"""A tank drains, and its gauge may stick. Once stuck, it stays so and repeats its last reading."""

from matplotlib.figure import Figure

import uvar as uv

readings = [80.4, 74.1, 69.8, 69.8, 69.8]


def drained(level):
    return level - uv.Box(3, 7)


def next_mode(mode):
    return uv.Finite(["stuck"] if mode == "stuck" else ["ok", "stuck"])


def gauge(level, mode, last):
    return last if mode == "stuck" else level + uv.Box(-2, 2)


net = uv.Network()
net.add("level0", uv.Box(0, 100))
net.add("mode0", uv.Finite(["ok"]))
net.add("gauge0", lambda level0: level0 + uv.Box(-2, 2))
for k in range(1, len(readings)):
    net.add(f"level{k}", drained, parents=[f"level{k - 1}"])
    net.add(f"mode{k}", next_mode, parents=[f"mode{k - 1}"])
    net.add(f"gauge{k}", gauge, parents=[f"level{k}", f"mode{k}", f"gauge{k - 1}"])

evidence = {f"gauge{k}": reading for k, reading in enumerate(readings)}
posterior = uv.infer(net, evidence)
found = posterior.marginals()
for k, reading in enumerate(readings):
    level, modes = found[f"level{k}"].bounds(), " or ".join(found[f"mode{k}"])
    print(f"It reads {reading}: the level is in [{level.lo:.1f}, {level.hi:.1f}], and the gauge is {modes}")

figure = Figure(figsize=(10, 4.6), layout="constrained")
left, right = figure.subplots(1, 2)
uv.plot(net, point=evidence, ax=left)
uv.plot(posterior.set("level3", "level4", "mode3"), axes=[0, 1], names=["level3", "level4"], ax=right)
figure.savefig("stuck_sensor.png")
