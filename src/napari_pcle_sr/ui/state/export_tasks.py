"""Background exports of a session's results. Each takes the session, a path and `overwrite`.

`frame_range` selects consecutive frames, and None all of them.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.data.redaction import describe_redaction
from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.io.save import save, save_scores
from napari_pcle_sr.ui.state.session import ReconstructionSession


def export_recording(
    session: ReconstructionSession, path: Path, overwrite: bool, frame_range: range | None = None
) -> None:
    """Save the frames of the last selected method, in the format of the suffix of `path`."""
    method, inputs, recording = session.methods[-1], session.loader.input_paths, session.recording
    redaction = session.redaction

    def write_frames(comparison: Comparison) -> str:
        if comparison.is_self_test and recording:  # its results are of downsampled frames
            comparison = Comparison(replace(recording, reference=None), options=comparison.options)
        result = comparison.redact(redaction).get_result(method)
        output_path = save(
            result, path, overwrite=overwrite, inputs=inputs, frame_range=frame_range
        )
        statement = describe_redaction(comparison.recording, redaction)
        return f"Saved {output_path.name}. {statement}".strip()

    session.run_export("Saving", write_frames)


def export_scores(
    session: ReconstructionSession, path: Path, overwrite: bool, frame_range: range | None = None
) -> None:
    """Save a CSV table with one row per frame and selected method."""
    region, inputs = session.view.region, session.loader.input_paths
    region_columns = dict(zip(("top", "left", "bottom", "right"), region or (), strict=False))

    def iter_rows(comparison: Comparison) -> Iterator[dict[str, object]]:
        indices = frame_range or range(len(comparison))
        for index in indices:
            report_progress("Scoring", index - indices.start, len(indices))
            for row in comparison.compare_frame(index, comparison.methods, region).score_rows:
                yield row | region_columns

    def write_table(comparison: Comparison) -> str:
        output_path = save_scores(iter_rows(comparison), path, overwrite=overwrite, inputs=inputs)
        return f"Saved {output_path.name}."

    session.run_export("Scoring", write_table)
