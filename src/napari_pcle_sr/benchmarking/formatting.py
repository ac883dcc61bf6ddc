"""A benchmark's summary as Markdown and LaTeX."""

import re
from collections.abc import Callable

import numpy as np

from napari_pcle_sr.benchmarking.table import BenchmarkTable, SummaryRow

NUMBER_FORMATS = {"PSNR": ".2f", "SSIM": ".3f"}
TEXT_COLUMN_COUNT = 2
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
)


def group_by_scores(table: BenchmarkTable) -> list[list[SummaryRow]]:
    """Split the summary into the rows with a reference and those without."""
    groups: dict[tuple[str, ...], list[SummaryRow]] = {}
    for row in table.summary:
        groups.setdefault(tuple(row.scores), []).append(row)
    return list(groups.values())


def format_markdown(table: BenchmarkTable) -> str:
    """Return the summary as Markdown."""
    blocks = []
    for rows in group_by_scores(table):
        header, *body = _format_cells(rows, table.baseline, _escape_markdown)
        alignments = ["---"] * TEXT_COLUMN_COUNT + ["---:"] * (len(header) - TEXT_COLUMN_COUNT)
        blocks.append("".join(f"| {' | '.join(line)} |\n" for line in (header, alignments, *body)))
    return "\n".join(blocks)


def format_latex(table: BenchmarkTable) -> str:
    """Return the summary as LaTeX `tabular` environments, which need no package."""
    blocks = []
    for rows in group_by_scores(table):
        cells = _format_cells(rows, table.baseline, lambda text: " ".join(text.split()))
        header, *body = (
            " & ".join(cell.translate(LATEX_ESCAPES) for cell in line) + r" \\" for line in cells
        )
        columns = "l" * TEXT_COLUMN_COUNT + "r" * (len(cells[0]) - TEXT_COLUMN_COUNT)
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *body]
        blocks.append("\n".join([*lines, r"\hline", r"\end{tabular}", ""]))
    return "\n".join(blocks)


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.split()))


def _format_cells(
    rows: list[SummaryRow], baseline: str, escape: Callable[[str], str]
) -> list[list[str]]:
    """Format the header and the rows. The gain is that of the first score."""
    names = list(rows[0].scores)
    gain_heading = f"{names[0]} vs {escape(baseline)} (95% CI)"
    lines = [["Condition", "Method", "n", *names, gain_heading, "ms/frame"]]
    for row in rows:
        cells = [escape(row.condition), escape(row.method), str(row.input_count)]
        for name, score in row.scores.items():
            spec = NUMBER_FORMATS.get(name, ".4g")
            deviation = "" if np.isnan(score.deviation) else f" ± {score.deviation:{spec}}"
            cells.append(f"{score.mean:{spec}}{deviation}")
        score, spec = row.scores[names[0]], "+" + NUMBER_FORMATS.get(names[0], ".3g")
        interval = f" ({score.gain_low:{spec}} to {score.gain_high:{spec}})"
        gain = f"{score.gain:{spec}}{'' if np.isnan(score.gain_low) else interval}"
        milliseconds = "" if np.isnan(row.milliseconds) else f"{row.milliseconds:.1f}"
        lines.append([*cells, "" if row.method == baseline else gain, milliseconds])
    return lines
