"""A reader study's summary as terminal tables."""

from collections.abc import Sequence
from math import isnan

from rich.table import Table
from rich.text import Text

from napari_pcle_sr.cli.terminal import print_message, stdout_console
from napari_pcle_sr.study import compute_agreement, summarise, summarise_diagnoses
from napari_pcle_sr.study.records import AnswerLog
from napari_pcle_sr.study.summary import ALL_OTHERS


def print_study_summary(logs: Sequence[AnswerLog]) -> None:
    """Print the preferences or the accuracies, then the agreement between readers."""
    is_diagnostic = any(log.header.diagnoses for log in logs)
    table = _tabulate_accuracies(logs) if is_diagnostic else _tabulate_preferences(logs)
    stdout_console.print(table, soft_wrap=False)
    if is_diagnostic and logs[0].plan is None:
        print_message("Accuracy needs the true diagnoses: name the .pclestudy file too.")
    if agreement := compute_agreement(logs):
        table = Table("Agreement on", "Questions", "Fleiss' kappa", "95% CI", box=None)
        for row in agreement:
            kappa = "undefined" if isnan(row.kappa) else f"{row.kappa:.2f}"
            interval = "" if isnan(row.low) else f"{row.low:.2f} to {row.high:.2f}"
            table.add_row(Text(row.methods), f"{row.questions:,}", kappa, interval)
        stdout_console.print("", table, soft_wrap=False)


def _tabulate_preferences(logs: Sequence[AnswerLog]) -> Table:
    table = Table("Reader", "Method", "Preference", "95% CI", "Won/tied/lost", box=None)
    for row in summarise(logs):
        if row.against == ALL_OTHERS:
            counts = f"{row.preferred}/{row.no_difference}/{row.not_preferred}"
            percentages = f"{row.preference:.0%}", f"{row.low:.0%} to {row.high:.0%}"
            table.add_row(Text(row.reader or "(all)"), Text(row.method), *percentages, counts)
    return table


def _tabulate_accuracies(logs: Sequence[AnswerLog]) -> Table:
    table = Table("Reader", "Method", "Confidence", "Accuracy", "95% CI", "Correct", box=None)
    for row in summarise_diagnoses(logs):
        cells = [f"{row.mean_confidence:.1f}"]
        if row.accuracy is not None:
            cells += [f"{row.accuracy:.0%}", f"{row.low:.0%} to {row.high:.0%}"]
            cells += [f"{row.correct}/{row.answers_with_truth}"]
        table.add_row(Text(row.reader or "(all)"), Text(row.method), *cells)
    return table
