"""Unroll the S-curve with Isomap: python examples/s_curve.py [picture.png]. Needs matplotlib."""

import sys

from matplotlib.figure import Figure
from sklearn.datasets import make_s_curve

from emknn import Isomap

points, position = make_s_curve(1000, random_state=0)
isomap = Isomap(n_neighbors=10, n_components=5).fit(points)

figure = Figure(figsize=(11, 3.4), layout="constrained")
columns = figure.add_gridspec(1, 3, width_ratios=[3, 5, 3])
curve = figure.add_subplot(columns[0], projection="3d", title="1,000 points", elev=9, azim=-70)
curve.scatter(*points.T, c=position, s=8)
curve.set(xticks=[], yticks=[], zticks=[])

unrolled = figure.add_subplot(columns[1], title="Unrolled by Isomap", aspect="equal")
dots = unrolled.scatter(*isomap.embedding_[:, :2].T, c=position, s=8)
figure.colorbar(dots, location="bottom", label="position along the curve", shrink=0.6)

variance = figure.add_subplot(columns[2], title="Residual variance", xlabel="dimensions")
variance.plot(range(1, 6), isomap.residual_variance(), marker="o")
variance.set(xticks=range(1, 6), ylim=(0, None))

figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "s_curve.png", dpi=80)
