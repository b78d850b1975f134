"""Draw the README's table of headline ratios as docs/images/speed.png."""

import re
from pathlib import Path

from matplotlib.figure import Figure

ROOT = Path(__file__).parent.parent
ROW = re.compile(r"^\| (.+?) \| ([\d.]+)x \| ([\d.]+)x (.+?) \|$", re.M)


def main():
    rows = ROW.findall((ROOT / "README.md").read_text("utf-8"))[::-1]
    figure = Figure(figsize=(9, 0.5 * len(rows) + 0.9), layout="constrained")
    axes = figure.subplots()
    series = [(1, 0.2, "#b8c4d0", "scikit-learn or SciPy"), (2, -0.2, "#1f5fa8", "fastest peer")]
    for column, shift, colour, label in series:
        ratios = [float(row[column]) - 1 for row in rows]
        places = [i + shift for i in range(len(rows))]
        bars = axes.barh(places, ratios, 0.38, left=1, color=colour, label=f"against {label}")
        names = [f"{row[column]}x {row[3] if column == 2 else ''}" for row in rows]
        axes.bar_label(bars, names, padding=3, fontsize=8)
    axes.set(xscale="log", xlim=(1, 130), xlabel="times faster, on two cores (log scale)")
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
    axes.set_yticks(range(len(rows)), [row[0] for row in rows], fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False, fontsize=9)
    figure.savefig(ROOT / "docs/images/speed.png", dpi=100)


if __name__ == "__main__":
    main()
