"""Rendering a study's images, and writing its files."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from zipfile import ZipFile

from PIL import Image

from napari_pcle_sr.core.atomic import check_output_path, guarded_write
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.redaction import RedactionOptions
from napari_pcle_sr.data.selection import drop_repeated_frames, validate_frame_indices
from napari_pcle_sr.evaluation.comparison import REFERENCE, SOURCE, Comparison
from napari_pcle_sr.evaluation.provenance import (
    compute_weights_hash,
    describe_settings,
    get_library_versions,
)
from napari_pcle_sr.io.reading import prefix_errors
from napari_pcle_sr.io.save import check_suffix
from napari_pcle_sr.methods.registry import find_method
from napari_pcle_sr.pictures import render_panes
from napari_pcle_sr.study.file import PLAN_MEMBER_NAME, Study, get_member_name
from napari_pcle_sr.study.header import (
    PAGE_SUFFIX,
    STUDY_SUFFIX,
    dump_header,
)
from napari_pcle_sr.study.page import save_study_page
from napari_pcle_sr.study.plan import (
    DEFAULT_CLIP_INTERVAL_SECONDS,
    DEFAULT_DIAGNOSTIC_QUESTION,
    DEFAULT_QUESTION,
    StudyPlan,
    StudyRecording,
    count_trials,
)

MAX_CLIP_LENGTH = 120


def make_study(
    path: str | Path,
    recordings: Iterable[tuple[Comparison, Iterable[int]]],
    methods: Iterable[str],
    *,
    seed: int = 0,
    question: str | None = None,
    diagnoses: Sequence[str] = (),
    truths: Sequence[str | None] | None = None,
    clip_length: int = 1,
    redactions: Sequence[RedactionOptions] | None = None,
    overwrite: bool = False,
) -> Study:
    """Render the images of a blinded reader study, and write them to one file.

    Parameters
    ----------
    path : str or Path
        A .pclestudy file; or an .html page for web browsers, next to which the .pclestudy is
        written for the organiser.
    recordings : iterable of (Comparison, iterable of int)
        Each recording's comparison and frame indices. Repeated frames are included once.
    methods : iterable of str
        Method names, at least two for pairs. "source" and "reference" are also accepted.
    seed : int, default 0
        With a reader's name, it determines the trial order and the sides.
    question : str, optional
        The text shown above the images.
    diagnoses : sequence of str, optional
        If given, readers see one image or clip at a time, and choose one of these.
    truths : sequence of str or None, optional
        Each recording's true diagnosis, where it is known.
    clip_length : int, default 1
        The number of distinct images that play in a loop, from each chosen frame on.
    redactions : sequence of RedactionOptions, optional
        One for each recording. Default: burnt-in text is redacted.
    overwrite : bool, default False
        Whether to replace an existing file.

    Returns
    -------
    Study
        The written file.
    """
    is_page = check_suffix(path := Path(path), (STUDY_SUFFIX, PAGE_SUFFIX)) == PAGE_SUFFIX
    labels = list(dict.fromkeys(methods))
    diagnoses = list(dict.fromkeys(filter(None, map(str.strip, diagnoses))))
    question = question or (DEFAULT_DIAGNOSTIC_QUESTION if diagnoses else DEFAULT_QUESTION)
    _check_design(labels, diagnoses, truths or (), clip_length, is_page)
    method_names = [label for label in labels if label not in (SOURCE, REFERENCE)]
    selections = []
    for comparison, frame_indices in recordings:
        with prefix_errors(comparison.recording.name):
            for name in method_names:
                find_method(comparison.recording.kind, name)
            if REFERENCE in labels and comparison.references is None:
                raise InputError(f"methods includes '{REFERENCE}', but there is no reference.")
            selections.append((comparison, validate_frame_indices(frame_indices, len(comparison))))
    if not selections:
        raise InputError("A study needs at least one recording.")
    redactions = redactions or [RedactionOptions()] * len(selections)
    if len(redactions) != len(selections):
        raise InputError(f"redactions must have {len(selections)} items, got {len(redactions)}.")
    truths = truths or [None] * len(selections)
    if len(truths) != len(selections):
        raise InputError(f"truths must have {len(selections)} items, got {len(truths)}.")
    count_trials(sum(len(indices) for _, indices in selections), len(labels), bool(diagnoses))
    input_paths = [file for comparison, _ in selections for file in comparison.recording.sources]
    study_path = path.with_suffix(STUDY_SUFFIX) if is_page else path
    check_output_path(path, overwrite, input_paths)
    design = (diagnoses, clip_length) if diagnoses or clip_length > 1 else ()
    digest, study_recordings = sha256(ascii((seed, question, labels, *design)).encode()), []
    with guarded_write(
        study_path, overwrite and (path.exists() or not is_page), input_paths
    ) as temporary_path:
        with ZipFile(temporary_path, "w") as zip_file:
            for number, (comparison, frame_indices) in enumerate(selections, 1):
                with prefix_errors(comparison.recording.name):
                    clips = _select_clips(comparison.recording, frame_indices, clip_length)
                    redacted = comparison.redact(redactions[number - 1])
                    stage = f"Recording {number} of {len(selections)}"
                    for name, pane in _render_members(redacted, number, clips, labels, stage):
                        digest.update(pane.tobytes())
                        with zip_file.open(name, "w") as file:
                            Image.fromarray(pane).save(file, "PNG")
                study_recordings.append(
                    StudyRecording(
                        frames=[clip[0] for clip in clips],
                        settings=describe_settings(comparison),
                        weights={
                            name: compute_weights_hash(comparison, name) for name in method_names
                        },
                        truth=truths[number - 1] or None,
                        clip_interval=_get_clip_interval(comparison.recording, clips[0]),
                    )
                )
            plan = StudyPlan(
                id=digest.hexdigest(),
                question=question,
                seed=seed,
                methods=labels,
                recordings=study_recordings,
                versions=get_library_versions(),
                diagnoses=diagnoses,
                clip_length=clip_length,
            )
            zip_file.writestr(PLAN_MEMBER_NAME, dump_header(STUDY_SUFFIX, plan))
            zip_file.comment = plan.id.encode()
        if is_page:  # inside the write, so that a page that fails leaves no study file
            save_study_page(Study(temporary_path), path, overwrite=overwrite)
    return Study(study_path)


def _check_design(
    labels: list[str],
    diagnoses: list[str],
    truths: Sequence[str | None],
    clip_length: int,
    is_page: bool,
) -> None:
    if not diagnoses and len(labels) < 2:
        raise InputError(f"A study needs at least two methods, got {len(labels)}.")
    if diagnoses and (not labels or len(diagnoses) < 2):
        raise InputError("A diagnostic study needs a method and at least two diagnoses.")
    for truth in filter(None, truths):
        if truth not in diagnoses:
            raise InputError(f"The true diagnosis {truth!r} is not among {diagnoses}.")
    if not 1 <= clip_length <= MAX_CLIP_LENGTH:
        raise InputError(f"clip_length must be from 1 to {MAX_CLIP_LENGTH}, got {clip_length}.")
    if (diagnoses or clip_length > 1) and not is_page:
        raise InputError(f"Diagnoses and clips are read in a browser; save as {PAGE_SUFFIX}.")


def _select_clips(recording: Recording, frame_indices: list[int], length: int) -> list[list[int]]:
    """Return the frame indices of `length` distinct images from each chosen frame on."""
    clips = []
    for start in drop_repeated_frames(recording, frame_indices):
        clip = [start]
        for index in range(start + 1, len(recording)):
            if len(clip) == length:
                break
            clip[-1:] = drop_repeated_frames(recording, [clip[-1], index])
        if len(clip) < length:
            raise InputError(
                f"clip_length is {length}, but only {len(clip)} distinct images start at frame"
                f" {start}; choose an earlier frame."
            )
        clips.append(clip)
    return clips


def _get_clip_interval(recording: Recording, clip: list[int]) -> float:
    """Return the mean time between the images of `clip`, in seconds."""
    if recording.times is None or len(clip) < 2:
        return DEFAULT_CLIP_INTERVAL_SECONDS
    return float(recording.times[clip[-1]] - recording.times[clip[0]]) / (len(clip) - 1)


def _render_members(
    comparison: Comparison, number: int, clips: list[list[int]], labels: list[str], stage: str
) -> Iterator[tuple[str, Array]]:
    """Yield the name and the image of each ZIP member of one recording."""
    for completed_count, clip in enumerate(clips):
        for position, frame_index in enumerate(clip):
            report_progress(stage, completed_count, len(clips))
            images = {label: comparison.get_frames(label)[frame_index] for label in labels}
            for label, pane in render_panes(comparison, images).items():
                yield get_member_name(number, clip[0], label, position), pane
