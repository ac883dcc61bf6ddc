"""Rendering the report's Jinja template, with autoescaping."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from napari_pcle_sr.core.atomic import FilePaths, guarded_write
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.data.redaction import RedactionOptions, resolve_redaction
from napari_pcle_sr.data.selection import select_frames_evenly, validate_frame_indices
from napari_pcle_sr.evaluation.comparison import Comparison, FrameComparison, Region
from napari_pcle_sr.evaluation.provenance import describe_settings, get_library_versions
from napari_pcle_sr.findings import DRAWING_COLOUR, Finding
from napari_pcle_sr.io.save import check_suffix
from napari_pcle_sr.pictures import count_columns, format_score
from napari_pcle_sr.report.captions import build_captions
from napari_pcle_sr.report.sections import ReportSection, build_frame_section, build_mosaic_section
from napari_pcle_sr.report.standalone import MAX_PAGE_BYTES, render_page

MAX_FRAME_COUNT = 50
DEFAULT_TITLE = "Comparison of methods"
FINDINGS_TITLE = "Findings"


def save_report(
    comparison: Comparison,
    path: str | Path,
    frames: Iterable[int] | None = None,
    *,
    findings: Iterable[Finding] = (),
    labels: Mapping[str, str] | None = None,
    title: str = "",
    note: str = "",
    region: Region | None = None,
    keep_names: bool = False,
    keep_outside: bool = False,
    redaction: RedactionOptions | None = None,
    overwrite: bool = False,
    inputs: FilePaths = (),
    on_frame: Callable[[FrameComparison], object] | None = None,
) -> Path:
    """Write a self-contained HTML report of images, scores and provenance.

    Parameters
    ----------
    comparison : Comparison
        The recording and the methods.
    path : str or Path
        The .html file to write.
    frames : iterable of int, optional
        Up to 50 frame indices. Default: the middle frame, or none beside those of `findings`.
    findings : iterable of Finding, optional
        Frames and mosaics to show with their notes, drawings and measurements. Mosaics are
        stitched from the redacted recording, with the last method.
    labels : mapping of str to str, optional
        The images to show, by "source" or method name, with a caption for each. Scores and
        settings are then collapsed. Default: all images, under their own names.
    title, note : str, optional
        The heading and a paragraph below it, both as plain text.
    region : (top, left, bottom, right), optional
        The region to score and outline, in result pixels. Default: the field of view.
    keep_names : bool, default False
        Whether to include the file names of the recording and the reference.
    keep_outside : bool, default False
        Whether to keep the pixels outside the field of view, including burnt-in text.
    redaction : RedactionOptions, optional
        More boxes to redact.
    overwrite : bool, default False
        Whether to replace an existing file.
    inputs : iterable of Path, optional
        Files that must not be overwritten, in addition to the recording's sources.
    on_frame : callable, optional
        Called with each `FrameComparison` as it is computed.

    Returns
    -------
    Path
        The written file.
    """
    check_suffix(path := Path(path), (".html", ".htm"))
    findings = sorted(findings, key=lambda finding: finding.key)
    entries = _list_entries(len(comparison), frames, findings)
    if not comparison.methods:
        raise InputError("A report needs at least one method.")
    region = region and _clip_region(region, comparison.shape)
    with guarded_write(path, overwrite, (*inputs, *comparison.recording.sources)) as temporary_path:
        redaction = resolve_redaction(redaction, keep_outside)
        redacted, sections, byte_count = comparison.redact(redaction), [], 0
        for completed_count, entry in enumerate(entries):
            report_progress("Writing the report", completed_count, len(entries))
            if entry.mosaic_last_frame is None:
                frame = redacted.compare_frame(entry.frame, comparison.methods, region)
                if on_frame:
                    on_frame(frame)
                section = build_frame_section(redacted, entry, frame, labels)
            else:
                section = build_mosaic_section(redacted, entry)
            sections.append(section)
            byte_count += sum(map(len, section.image_uris.values()))
            if byte_count / len(sections) * len(entries) > MAX_PAGE_BYTES:
                raise InputError(
                    f"{path.name} would exceed the limit of {MAX_PAGE_BYTES // 10**6} MB;"
                    " select fewer frames or methods."
                )
        report_progress("Writing the report", len(entries), len(entries))
        frame_sections = [section for section in sections if not section.is_mosaic]
        frame_indices = [section.finding.frame for section in frame_sections]
        html = render_page(
            "napari_pcle_sr.report",
            "wipe.js",
            format_score=format_score,
            drawing_colour=DRAWING_COLOUR,
            title=title.strip() or (FINDINGS_TITLE if labels else DEFAULT_TITLE),
            note=note.strip(),
            recording_name=comparison.recording.name if keep_names else "",
            sections=sections,
            frame_sections=frame_sections,
            finding_numbers={finding.key: number for number, finding in enumerate(findings, 1)},
            pixel_size=comparison.recording.pixel_size,
            shape=comparison.shape,
            column_count=count_columns(len(frame_sections[0].image_uris)),
            region=region,
            mean_scores=_compute_mean_scores(frame_sections),
            score_names=comparison.score_names,
            labels=labels or {},
            **build_captions(comparison, frame_indices, region, keep_names, redaction, labels),
            settings=describe_settings(comparison, frame_indices),
            versions=get_library_versions(),
        )
        temporary_path.write_text(html, "utf-8", "replace")
    return path


def _list_entries(
    frame_count: int, frames: Iterable[int] | None, findings: list[Finding]
) -> list[Finding]:
    """List the report's sections as findings, of which at least one is on a frame."""
    indices = [] if frames is None else validate_frame_indices(frames, frame_count)
    if len(indices) > MAX_FRAME_COUNT:
        raise InputError(
            f"{len(indices):,} frames exceed the limit of {MAX_FRAME_COUNT} per report."
        )
    if findings:
        validate_frame_indices((max(finding.key) for finding in findings), frame_count)
    if not indices and all(finding.mosaic_last_frame for finding in findings):
        indices = [findings[0].frame] if findings else select_frames_evenly(frame_count, 1)
    entries = {entry.key: entry for entry in (*(Finding(frame=i) for i in indices), *findings)}
    return [entries[key] for key in sorted(entries)]


def _compute_mean_scores(sections: list[ReportSection]) -> dict[str, dict[str, float]]:
    return {
        method: {
            name: float(np.mean([section.scores[method][name] for section in sections]))
            for name in score_names
        }
        for method, score_names in sections[0].scores.items()
    }


def _clip_region(region: Region, shape: tuple[int, int]) -> Region:
    top, left, bottom, right = np.clip(region, 0, shape * 2).tolist()
    return top, left, bottom, right
