"""Figure 3: three variables that are independent in pairs, but not all together."""

from itertools import combinations

from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

import uvar as uv

joint = uv.Polytope([[1, 1, 1], [-1, -1, 1], [-1, 1, -1], [1, -1, -1]], [2, 0, 0, 0])

vertices, volume = joint.vertices(), joint.volume()
in_pairs = uv.independent(joint, 0, 1, 2, pairwise=True)
together = uv.independent(joint, 0, 1, 2)
print("Vertices:", vertices.tolist())
print(f"The volume is from {volume[0]:.6f} to {volume[1]:.6f}")
print("In pairs:", in_pairs)
print("All together:", together)

figure = Figure(figsize=(8, 7), layout="constrained")
solid = figure.add_subplot(2, 2, 1, projection="3d", xlabel="x1", ylabel="x2", zlabel="x3", azim=-68)
solid.add_collection3d(Poly3DCollection([*combinations(vertices, 3)], alpha=0.2, edgecolor="C0"))
solid.set(xticks=[0, 1], yticks=[0, 1], zticks=[0, 1])
for place, pair in enumerate(combinations(range(3), 2), start=2):
    uv.plot(joint, axes=pair, names=["x1", "x2", "x3"], ax=figure.add_subplot(2, 2, place, aspect="equal"))
figure.savefig("tetrahedron.png")
