"""One reader's progress through a study of pairs, appended to their log as they answer."""

import os
import re
import unicodedata
from hashlib import sha256

from napari_pcle_sr.core.atomic import atomic_write
from napari_pcle_sr.core.errors import InputError, PcleError
from napari_pcle_sr.study.answers import (
    get_reader_key,
    merge,
    read_sibling_headers,
    strip_truncated_line,
)
from napari_pcle_sr.study.file import Study
from napari_pcle_sr.study.header import ANSWERS_SUFFIX, dump_header
from napari_pcle_sr.study.plan import PairTrial
from napari_pcle_sr.study.records import (
    MAX_READER_NAME_LENGTH,
    AnswerHeader,
    AnswerLog,
    AnswerRecord,
    ReaderChoice,
)


class Sitting:
    """One reader's session, resumed from their log in the study's directory if there is one.

    Parameters
    ----------
    study : Study
        The study to read.
    reader : str
        A name or initials, of up to 60 characters. Case, spaces and punctuation are ignored.

    Attributes
    ----------
    path : Path
        The reader's .pcleanswers file.
    """

    def __init__(self, study: Study, reader: str) -> None:
        if study.plan.diagnoses:
            raise InputError("A diagnostic study is read in its HTML page, in a web browser.")
        reader = " ".join(unicodedata.normalize("NFKC", reader).split())
        if not 0 < len(reader) <= MAX_READER_NAME_LENGTH or not reader.isprintable():
            raise InputError(
                f"The reader's name or initials must be 1 to {MAX_READER_NAME_LENGTH}"
                " printable characters."
            )
        # A log that was saved from the page is a copy of the browser's, and is never appended to.
        headers = {
            path: header
            for path, header in read_sibling_headers(study)
            if get_reader_key(header.reader) == get_reader_key(reader)
        }
        if any(header.coded for header in headers.values()):
            raise InputError(f"{reader} reads this study in its HTML page; continue there.")
        same_spelling = [
            path
            for path, header in headers.items()
            if header.reader.casefold() == reader.casefold()
        ]
        log = merge(same_spelling or headers)[0] if headers else _create_log(study, reader)
        self.study, self.path = study, log.path
        trials = study.plan.order_trials(log.header.reader)
        answered_keys = {answer.trial_key for answer in log.answers}
        self._answered_trials = [trial for trial in trials if trial.pair_key in answered_keys]
        self._pending_trials = [  # a stack: the current trial is last
            trial for trial in reversed(trials) if trial.pair_key not in answered_keys
        ]

    @property
    def answered_count(self) -> int:
        return len(self._answered_trials)

    @property
    def trial(self) -> PairTrial | None:
        """The current trial, or None when all are answered."""
        return self._pending_trials[-1] if self._pending_trials else None

    def answer(self, choice: ReaderChoice | str, seconds: float = 0) -> None:
        """Flush the answer to the current trial to disk, and advance to the next trial.

        Parameters
        ----------
        choice : {"left", "right", "no difference"}
            The preferred image.
        seconds : float, default 0
            The response time.
        """
        if not self.trial:
            raise InputError("Every pair has been answered.")
        self._append_record(self.trial, ReaderChoice(choice), seconds)
        self._answered_trials.append(self._pending_trials.pop())

    def undo_answer(self) -> None:
        """Withdraw the last answer, if any, and make its trial the current one."""
        if self._answered_trials:
            self._append_record(self._answered_trials[-1], None, 0)
            self._pending_trials.append(self._answered_trials.pop())

    def _append_record(self, trial: PairTrial, choice: ReaderChoice | None, seconds: float) -> None:
        record = AnswerRecord(**trial._asdict(), choice=choice, seconds=round(seconds, 2))
        try:
            with self.path.open("r+b") as file:
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # a crash or a full disk truncated the last line
                    file.seek(0)
                    file.seek(len(strip_truncated_line(file.read()).rstrip()))
                    file.truncate()
                    file.write(b"\n")
                file.write(record.model_dump_json().encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise PcleError(
                f"The answer was not saved in {self.path.name}: {error.strerror}."
            ) from error


def _create_log(study: Study, reader: str) -> AnswerLog:
    """Write a log with only a header in the study's directory."""
    plan = study.plan
    header = AnswerHeader.from_plan(plan, reader)
    # The hash separates readers whose slugs collide, and studies with the same file name.
    short_hash = sha256(f"{plan.id}{reader.casefold()}".encode()).hexdigest()[:6]
    reader_slug = "-".join(re.findall(r"\w+", reader))[:24]
    study_stem = study.path.stem[:40].lstrip(".")
    path = study.path.with_name(f"{study_stem}-{reader_slug}-{short_hash}{ANSWERS_SUFFIX}")
    if path.exists():
        raise InputError(f"{path.name} belongs to another reader or study; rename it.")
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(dump_header(ANSWERS_SUFFIX, header) + b"\n")
    return AnswerLog(path, header, [])
