"""Writing a study's summary as CSV tables and a plot."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from napari_pcle_sr.core.atomic import check_output_path, guarded_write
from napari_pcle_sr.io.save import check_suffix, save_scores
from napari_pcle_sr.study.agreement import AgreementRow, compute_agreement
from napari_pcle_sr.study.diagnosis import AccuracyRow, summarise_diagnoses
from napari_pcle_sr.study.records import AnswerLog
from napari_pcle_sr.study.summary import PreferenceRow, summarise


def save_summary(
    logs: Sequence[AnswerLog], path: str | Path, *, overwrite: bool = False
) -> list[Path]:
    """Write the summary table, its forest plot, all answers and the agreement between readers.

    Parameters
    ----------
    logs : sequence of AnswerLog
        One per reader, as returned by `merge`.
    path : str or Path
        The table of preferences or accuracies, NAME.csv.
    overwrite : bool, default False
        Whether to replace an existing summary.

    Returns
    -------
    list of Path
        NAME.csv; NAME.png, unless a diagnostic study has no true diagnosis; NAME-answers.csv;
        and NAME-agreement.csv if two readers have answered the same question.
    """
    from napari_pcle_sr.study.plot import render_forest_plot

    check_suffix(table_path := Path(path), (".csv",))
    plot_path = table_path.with_suffix(".png")
    answers_path = table_path.with_stem(f"{table_path.stem}-answers")
    agreement_path = table_path.with_stem(f"{table_path.stem}-agreement")
    is_diagnostic = any(log.header.diagnoses for log in logs)
    rows = summarise_diagnoses(logs) if is_diagnostic else summarise(logs)
    has_plot, agreement = any(row.low is not None for row in rows), compute_agreement(logs)
    sibling_paths = [plot_path] * has_plot + [answers_path] + [agreement_path] * bool(agreement)
    check_output_path(table_path, overwrite)
    # Permission to overwrite an unrelated table does not extend to the files next to it.
    overwrite_siblings = overwrite and (not table_path.exists() or _is_summary(table_path))
    for sibling_path in sibling_paths:
        check_output_path(sibling_path, overwrite_siblings)
    if has_plot:
        with guarded_write(plot_path, overwrite) as temporary_path:
            temporary_path.write_bytes(render_forest_plot(logs))
    table_rows = (
        {"scope": "reader" if row.reader else "overall", **_round_fields(row)} for row in rows
    )
    save_scores(table_rows, table_path, overwrite=overwrite)
    answer_rows = (
        {"reader": log.header.reader, **answer.model_dump(mode="json")}
        for log in logs
        for answer in log.answers
    )
    save_scores(answer_rows, answers_path, overwrite=overwrite)
    if agreement:
        save_scores(map(_round_fields, agreement), agreement_path, overwrite=overwrite)
    return [table_path, *sibling_paths]


def _is_summary(table_path: Path) -> bool:
    with table_path.open("rb") as file:
        return b"scope,reader,method," in file.read(200)


def _round_fields(row: PreferenceRow | AccuracyRow | AgreementRow) -> dict[str, object]:
    return {
        column: round(value, 4) if isinstance(value, float) else value
        for column, value in asdict(row).items()
    }
