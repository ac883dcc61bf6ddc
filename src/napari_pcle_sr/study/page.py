"""A study as one HTML page, which runs offline and names no method."""

import json
from pathlib import Path

from napari_pcle_sr.core.atomic import guarded_write
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.report.standalone import MAX_PAGE_BYTES, encode_data_uri, render_page
from napari_pcle_sr.study.file import Study
from napari_pcle_sr.study.header import ANSWERS_SUFFIX, dump_header
from napari_pcle_sr.study.plan import compute_method_code
from napari_pcle_sr.study.records import MAX_CONFIDENCE, MAX_READER_NAME_LENGTH, AnswerHeader


def save_study_page(study: Study, path: Path, *, overwrite: bool = False) -> None:
    """Write the page for the readers of `study`. It holds no method name and no true diagnosis.

    Raises
    ------
    InputError
        If the page would exceed `MAX_PAGE_BYTES`.
    """
    plan = study.plan
    # Sorted by code, so that the order says nothing either.
    labels = dict(sorted((compute_method_code(plan.id, label), label) for label in plan.methods))
    cases, byte_count = [], 0
    with guarded_write(path, overwrite) as partial_path:
        for done, (number, frame_index) in enumerate(plan.cases, 1):
            images = {
                code: list(map(encode_data_uri, study.read_clip(number, frame_index, label)))
                for code, label in labels.items()
            }
            interval = plan.recordings[number - 1].clip_interval
            cases.append(
                {"recording": number, "frame": frame_index, "interval": interval, "images": images}
            )
            byte_count += sum(len(uri) for clip in images.values() for uri in clip)
            if byte_count / done * len(plan.cases) > MAX_PAGE_BYTES:
                raise InputError(
                    f"{path.name} would exceed the limit of {MAX_PAGE_BYTES // 10**6} MB;"
                    " choose fewer frames or methods, or shorter clips."
                )
            report_progress("Writing the page", done, len(plan.cases))
        header = AnswerHeader.from_plan(plan, reader="", coded=True)
        content = {
            "id": plan.id,
            "question": plan.question,
            "diagnoses": plan.diagnoses,
            "trialCount": plan.trial_count,
            "header": json.loads(dump_header(ANSWERS_SUFFIX, header)),
            "codes": list(labels),
            "cases": cases,
        }
        page = render_page(
            "napari_pcle_sr.study",
            "reading.js",
            study=content,
            max_confidence=MAX_CONFIDENCE,
            max_name_length=MAX_READER_NAME_LENGTH,
        )
        partial_path.write_text(page, "utf-8", "replace")
