"""The .pcleanswers format: an append-only JSON Lines log of one reader's answers.

Each record names its methods or holds their codes, so a log of pairs can be summarised
without its study file.
"""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.io.reading import check_byte_count, translate_read_errors
from napari_pcle_sr.methods.registry import METHODS, REFERENCE, SOURCE
from napari_pcle_sr.study.file import Study
from napari_pcle_sr.study.header import ANSWERS_SUFFIX, HEADER_ERRORS, STUDY_SUFFIX, load_header
from napari_pcle_sr.study.plan import StudyPlan, compute_method_code
from napari_pcle_sr.study.records import AnswerHeader, AnswerLog, AnyRecord, DiagnosisRecord

RECORD_ADAPTER = TypeAdapter[AnyRecord](AnyRecord)


def read_log(path: Path, study: Study | None = None) -> AnswerLog:
    """Parse a .pcleanswers file. A truncated last line is ignored. See `merge` for `study`."""
    with translate_read_errors(path, "an answer log", HEADER_ERRORS):
        check_byte_count(path.stat().st_size)
        header_line, *record_lines = strip_truncated_line(path.read_bytes()).splitlines()
        header, records = load_header(ANSWERS_SUFFIX, AnswerHeader, header_line), []
        for line_number, line in enumerate(record_lines, 2):
            record = _parse_record(line)
            if record and isinstance(record, DiagnosisRecord) == bool(header.diagnoses):
                records.append(record)
            elif line.strip():
                raise InputError(
                    f"Line {line_number} is damaged; delete it to use the other answers."
                )
        if not header.coded:
            return AnswerLog(path, header, records)
        plan = study.plan if study and study.plan.id == header.study else _find_plan(path, header)
        names = plan.methods if plan else (SOURCE, REFERENCE, *(each.name for each in METHODS))
        labels = {compute_method_code(header.study, name): name for name in names}
        try:
            decoded = [record.decode_methods(labels) for record in records]
        except KeyError:
            raise InputError(
                f"A method's code is unknown; put the study's {STUDY_SUFFIX} file next to it."
            ) from None
    return AnswerLog(path, header, decoded, plan)


def _find_plan(log_path: Path, header: AnswerHeader) -> StudyPlan | None:
    """Find the plan of the log's study among the study files in the log's directory."""
    for path in log_path.parent.glob(f"[!.]*{STUDY_SUFFIX}"):
        with suppress(InputError):  # an unrelated, damaged study
            if (plan := Study(path).plan).id == header.study:
                return plan
    return None


def get_reader_key(reader: str) -> str:
    """Return what identifies a reader: the name without case, spaces or punctuation.

    A separator between digits is kept, so "reader 1.1" is not "reader 11".
    """
    name = "".join(" " if unicodedata.category(c)[0] in "PZ" else c for c in reader.casefold())
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(name.split())) or reader


def merge(paths: Iterable[str | Path], study: Study | None = None) -> list[AnswerLog]:
    """Read the answer logs of one study, and discard earlier copies of each.

    Parameters
    ----------
    paths : iterable of str or Path
        .pcleanswers files.
    study : Study, optional
        Provides the true diagnoses and the method names for answers from an HTML page.
        Default: the study file in each log's directory.

    Returns
    -------
    list of AnswerLog
        One log per reader, sorted by name.

    Raises
    ------
    InputError
        If the logs belong to different studies, or two logs of one reader diverge.
    """
    logs = sorted(
        (read_log(Path(path), study) for path in paths), key=lambda log: -len(log.records)
    )
    plan = next((log.plan for log in logs if log.plan), None)
    logs = [replace(log, plan=plan) for log in logs]
    logs_by_reader: dict[str, AnswerLog] = {}
    for log in logs:
        if log.header.study != logs[0].header.study:
            raise InputError(
                f"{logs[0].path.name} and {log.path.name} belong to different studies."
            )
        longest_log = logs_by_reader.setdefault(get_reader_key(log.header.reader), log)
        if longest_log.records[: len(log.records)] != log.records:
            raise InputError(
                f"{longest_log.path.name} and {log.path.name} are separate readings by"
                f' {log.header.reader}; omit one, or change "reader" in its first line.'
            )
    return [logs_by_reader[reader] for reader in sorted(logs_by_reader)]


def answers_beside(study: Study) -> list[Path]:
    """Find the answer logs of `study` in its directory.

    Returns
    -------
    list of Path
        The logs whose header has the study's id, whatever their file names.
    """
    return [path for path, _ in read_sibling_headers(study)]


def list_log_paths(directory: Path) -> list[Path]:
    """Return the sorted .pcleanswers files in `directory`, except for hidden ones."""
    return sorted(directory.glob(f"[!.]*{ANSWERS_SUFFIX}"))


def read_sibling_headers(study: Study) -> list[tuple[Path, AnswerHeader]]:
    """Read the headers of the study's logs. An unreadable log raises, as it may be one of them."""
    headers = []
    for path in list_log_paths(study.path.parent):
        with translate_read_errors(path, "an answer log", HEADER_ERRORS), path.open("rb") as file:
            header = load_header(ANSWERS_SUFFIX, AnswerHeader, file.readline())
        if header.study == study.plan.id:
            headers.append((path, header))
    return headers


def strip_truncated_line(content: bytes) -> bytes:
    """Remove the last line if it is neither terminated nor a valid record."""
    complete_lines, newline, last_line = content.rpartition(b"\n")
    return complete_lines + newline if newline and not _parse_record(last_line) else content


def _parse_record(line: bytes) -> AnyRecord | None:
    try:
        return RECORD_ADAPTER.validate_json(line)
    except ValidationError:
        return None
