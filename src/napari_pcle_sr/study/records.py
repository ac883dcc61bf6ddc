"""The header and records of an answer log. Field names are keys in .pcleanswers files."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from napari_pcle_sr.study.plan import PairTrial, StudyPlan

MAX_READER_NAME_LENGTH = 60
MAX_CONFIDENCE = 5


class ReaderChoice(StrEnum):
    """The image that a reader prefers."""

    LEFT = "left"
    RIGHT = "right"
    NO_DIFFERENCE = "no difference"


class AnswerHeader(BaseModel, frozen=True):
    """The first line of a log."""

    study: str  # StudyPlan.id
    question: str
    pairs: int  # the number of trials
    reader: str
    diagnoses: list[str] = []  # empty in a study of pairs
    coded: bool = False  # whether the records hold codes in place of method names

    @classmethod
    def from_plan(cls, plan: StudyPlan, reader: str, coded: bool = False) -> Self:
        return cls(
            study=plan.id,
            question=plan.question,
            pairs=plan.trial_count,
            reader=reader,
            diagnoses=plan.diagnoses,
            coded=coded,
        )


class AnswerRecord(BaseModel, frozen=True):
    """The answer to one pair of images."""

    recording: int
    frame: int
    left: str
    right: str
    choice: ReaderChoice | None  # None withdraws the previous answer to this trial
    seconds: float  # response time

    @property
    def trial(self) -> PairTrial:
        return PairTrial(self.recording, self.frame, self.left, self.right)

    @property
    def trial_key(self) -> Hashable:
        return self.trial.pair_key

    @property
    def is_withdrawal(self) -> bool:
        return self.choice is None

    def decode_methods(self, labels: Mapping[str, str]) -> Self:
        return self.model_copy(update={"left": labels[self.left], "right": labels[self.right]})


class DiagnosisRecord(BaseModel, frozen=True):
    """The diagnosis of one image or clip."""

    recording: int = Field(ge=1)
    frame: int
    method: str
    diagnosis: str | None  # None withdraws the previous answer to this trial
    confidence: int | None = Field(ge=1, le=MAX_CONFIDENCE)
    seconds: float

    @property
    def trial_key(self) -> Hashable:
        return self.recording, self.frame, self.method

    @property
    def is_withdrawal(self) -> bool:
        return self.diagnosis is None

    def decode_methods(self, labels: Mapping[str, str]) -> Self:
        return self.model_copy(update={"method": labels[self.method]})


type AnyRecord = AnswerRecord | DiagnosisRecord


@dataclass(frozen=True)
class AnswerLog:
    """The parsed content of a .pcleanswers file, and its study's plan if that was found."""

    path: Path
    header: AnswerHeader
    records: list[AnyRecord]
    plan: StudyPlan | None = None

    @property
    def answers(self) -> list[AnyRecord]:
        """The latest record of each trial, except for withdrawn answers."""
        latest_records = {record.trial_key: record for record in self.records}
        return [record for record in latest_records.values() if not record.is_withdrawal]

    def get_true_diagnosis(self, recording_number: int) -> str | None:
        """Return the true diagnosis of a recording, numbered from 1, if the plan has it."""
        recordings = self.plan.recordings if self.plan else []
        return (
            recordings[recording_number - 1].truth if recording_number <= len(recordings) else None
        )
