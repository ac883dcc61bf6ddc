"""Forest plot of a study's preferences or accuracies."""

from collections.abc import Sequence
from io import BytesIO
from textwrap import fill
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from napari_pcle_sr.study.diagnosis import summarise_diagnoses
from napari_pcle_sr.study.records import AnswerLog
from napari_pcle_sr.study.summary import ALL_OTHERS, summarise


class _PlotRow(NamedTuple):
    reader: str
    method: str
    value: float
    low: float
    high: float


def _list_plot_rows(logs: Sequence[AnswerLog]) -> list[_PlotRow]:
    if logs[0].header.diagnoses:
        return [
            _PlotRow(row.reader, row.method, row.accuracy, row.low or 0, row.high or 0)
            for row in summarise_diagnoses(logs)
            if row.accuracy is not None
        ]
    return [
        _PlotRow(row.reader, row.method, row.preference, row.low, row.high)
        for row in summarise(logs)
        if row.against == ALL_OTHERS
    ]


def render_forest_plot(logs: Sequence[AnswerLog]) -> bytes:
    """Return a PNG of each method's pooled result, in descending order, above its readers'."""
    rows = _list_plot_rows(logs)
    pooled_rows = sorted((row for row in rows if not row.reader), key=lambda row: -row.value)
    plot_rows: list[_PlotRow | None] = []  # None separates two methods
    for pooled_row in pooled_rows:
        reader_rows = (row for row in rows if row.reader and row.method == pooled_row.method)
        plot_rows += [pooled_row, *reader_rows, None]

    figure = Figure((4.4, 1.3 + 0.2 * len(plot_rows)), dpi=250, layout="constrained")
    axes = figure.subplots()
    axes.axvline(0.5, color="0.75", linestyle="--", linewidth=1)
    label_transform = axes.get_yaxis_transform()
    for y, row in enumerate(plot_rows):
        if row is None:
            continue
        colour, font_weight, marker_size = (
            ("0.35", "normal", 4) if row.reader else ("#0b6fb8", "bold", 7)
        )
        axes.plot([row.low, row.high], [y, y], color=colour, linewidth=marker_size / 3)
        axes.plot(row.value, y, "o", color=colour, markersize=marker_size)
        name = row.reader or row.method
        name = name if len(name) <= 20 else f"{name[:11]}…{name[-8:]}"
        for x, text, alignment in ((-0.03, name, "right"), (1.03, f"{row.value:.0%}", "left")):
            style = {"color": colour, "weight": font_weight, "ha": alignment, "va": "center"}
            axes.text(x, y, text, style, transform=label_transform, parse_math=False)
    axes.set(xlim=(-0.03, 1.03), ylim=(len(plot_rows) - 1, -1), xticks=[0, 0.5, 1], yticks=[])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["left", "right", "top"]].set_visible(False)

    nonempty_logs = [log for log in logs if log.answers]
    answer_count = sum(len(log.answers) for log in nonempty_logs)
    trial_count = sum(log.header.pairs for log in nonempty_logs)
    figure.suptitle(
        fill(logs[0].header.question, 46, max_lines=3), size=10, weight="bold", parse_math=False
    )
    caption = "Preference with 95% CI. No difference counts as half."
    figure.supxlabel(
        f"{'Accuracy with 95% CI.' if logs[0].header.diagnoses else caption}\n"
        f"Readers: {len(nonempty_logs)}. Answers: {answer_count:,} of {trial_count:,}.",
        size=9,
    )
    figure.savefig(buffer := BytesIO(), format="png")
    return buffer.getvalue()
