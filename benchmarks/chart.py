"""Draws the README's chart."""

import matplotlib
from matplotlib.figure import Figure

from benchmarks.common import FOLDER

FILE = FOLDER.parent / "docs" / "speed.svg"
WIN, LOSS = "#2a7ab0", "#c8553d"


def draw(bars, device):
    """Draws a bar for each label, with spvbuild's speed-up over the best peer."""
    labels, ratios = zip(*bars, strict=True)
    axes = Figure(figsize=(8, 1 + 0.3 * len(bars)), layout="constrained").subplots()
    colours = [WIN if ratio >= 1 else LOSS for ratio in ratios]
    drawn = axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(drawn, [f"{ratio:.2f}" for ratio in ratios], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(*ratios, 1) / 1.6, max(ratios) * 1.6)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel(f"Times faster than the best peer\n{device.name}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.invert_yaxis()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "spvbuild"}):
        axes.figure.savefig(FILE, metadata={"Date": None, "Creator": None})
