"""A benchmark's gains as a forest plot."""

from io import BytesIO
from itertools import groupby

import numpy as np
from matplotlib.figure import Figure

from napari_pcle_sr.benchmarking.table import BenchmarkTable


def render_gain_plot(table: BenchmarkTable) -> bytes:
    """Return a PNG with one panel per condition: each method's gain, with its 95% interval."""
    panels = [
        list(rows) for _, rows in groupby(table.summary, lambda row: (row.condition, [*row.scores]))
    ]
    height = len(panels) * (1.1 + 0.25 * len(table.methods))
    figure = Figure((5.5, height), dpi=200, layout="constrained")
    for axes, rows in zip(figure.subplots(len(panels), squeeze=False).flat, panels, strict=True):
        name = next(iter(rows[0].scores))
        scores, positions = [row.scores[name] for row in rows], np.arange(len(rows))
        axes.axvline(0, color="0.75", linestyle="--", linewidth=1)
        axes.hlines(positions, *zip(*((s.gain_low, s.gain_high) for s in scores), strict=True))
        axes.plot([score.gain for score in scores], positions, "o")
        axes.set_yticks(positions, [row.method for row in rows], parse_math=False)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.set_title(f"{rows[0].condition} (n = {rows[0].input_count})", size=10)
        unit = ", dB" * (name == "PSNR")
        axes.set_xlabel(f"{name} vs {table.baseline}{unit}, with 95% CI", parse_math=False)
        axes.spines[["right", "top"]].set_visible(False)
    figure.savefig(png := BytesIO(), format="png")
    return png.getvalue()
