"""The design of a study, and each reader's randomised, counterbalanced trial order."""

import json
from hashlib import sha256
from itertools import combinations
from math import comb
from typing import NamedTuple

from pydantic import BaseModel, Field

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.selection import drop_repeated_frames, select_frames_evenly
from napari_pcle_sr.evaluation.comparison import SOURCE, Comparison

DEFAULT_QUESTION = "Which image would you rather read?"
DEFAULT_DIAGNOSTIC_QUESTION = "What is your diagnosis?"
DEFAULT_CLIP_INTERVAL_SECONDS = 1 / 12
DEFAULT_FRAME_COUNT = 10  # per recording
MAX_TRIAL_COUNT = 10_000


class PairTrial(NamedTuple):
    """One presentation of two images of a frame."""

    recording: int  # 1-based index in the study
    frame: int
    left: str
    right: str

    @property
    def pair_key(self) -> tuple[int, int, frozenset[str]]:
        """An identifier that does not depend on which image is on the left."""
        return self.recording, self.frame, frozenset((self.left, self.right))


class StudyRecording(BaseModel, frozen=True):
    """The frame indices and provenance of one recording. Field names are keys in plan.json."""

    frames: list[int] = Field(min_length=1)
    settings: dict[str, str]
    weights: dict[str, str]  # SHA-256, by method
    truth: str | None = None  # the true diagnosis
    clip_interval: float = DEFAULT_CLIP_INTERVAL_SECONDS  # seconds


class StudyPlan(BaseModel, frozen=True):
    """A complete design: every pair of methods, or with `diagnoses` every method, on every frame.

    Field names are keys in plan.json.
    """

    id: str  # SHA-256 of the seed, question, methods and images; answer logs refer to it
    question: str
    seed: int
    methods: list[str] = Field(min_length=1)
    recordings: list[StudyRecording] = Field(min_length=1)
    versions: dict[str, str]
    diagnoses: list[str] = []
    clip_length: int = Field(default=1, ge=1)

    @property
    def cases(self) -> list[tuple[int, int]]:
        """The recording number, from 1, and the frame index of every image or clip."""
        return [
            (recording_number, frame_index)
            for recording_number, recording in enumerate(self.recordings, 1)
            for frame_index in recording.frames
        ]

    @property
    def trial_count(self) -> int:
        """The number of trials per reader."""
        return count_trials(len(self.cases), len(self.methods), bool(self.diagnoses))

    def order_trials(self, reader: str) -> list[PairTrial]:
        """Return all trials in the order determined by the seed and `reader` (case-insensitive).

        Sides are counterbalanced: of two methods, each is on the left equally often, to within one.
        """

        def compute_sort_key(*values: object) -> bytes:
            """Hash `values`: unlike an RNG stream, SHA-256 is stable across library versions."""
            return sha256(json.dumps([self.seed, reader.casefold(), *values]).encode()).digest()

        cases, trials = self.cases, []
        for pair in combinations(self.methods, 2):
            shuffled_cases = sorted((compute_sort_key("side", pair, case), case) for case in cases)
            parity_offset = compute_sort_key("first", pair)[0]
            for index, (_, case) in enumerate(shuffled_cases, parity_offset):
                trials.append(PairTrial(*case, *(pair if index % 2 else pair[::-1])))
        return sorted(trials, key=lambda trial: compute_sort_key("order", trial))


def get_default_labels(comparison: Comparison) -> list[str]:
    """Return the comparison's methods, after "source" if that is the modality's baseline."""
    source_labels = [SOURCE] * comparison.recording.modality.source_is_baseline
    return [*source_labels, *comparison.methods]


def select_clip_starts(recording: Recording, count: int, clip_length: int) -> list[int]:
    """Select up to `count` evenly spaced frames, each followed by enough distinct images."""
    last_start, image_count = len(recording) - 1, 1
    while image_count < clip_length and last_start > 0:
        last_start -= 1
        image_count += len(drop_repeated_frames(recording, (last_start, last_start + 1))) - 1
    return select_frames_evenly(last_start + 1, count)


def count_trials(frame_count: int, method_count: int, is_diagnostic: bool = False) -> int:
    """Return the number of trials per reader; raise InputError above `MAX_TRIAL_COUNT`."""
    count = frame_count * (method_count if is_diagnostic else comb(method_count, 2))
    if count > MAX_TRIAL_COUNT:
        raise InputError(f"{count:,} questions exceed the limit of {MAX_TRIAL_COUNT:,} per study.")
    return count


def compute_method_code(study_id: str, label: str) -> str:
    """Return the code that stands for a method in a study's HTML page and in its answers."""
    return sha256(f"{study_id}/{label}".encode()).hexdigest()[:12]
