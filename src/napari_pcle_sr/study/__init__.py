"""Blinded reader studies: creation, answer logs and statistics. Imports no Qt."""

from napari_pcle_sr.study.agreement import compute_agreement
from napari_pcle_sr.study.answers import answers_beside, merge
from napari_pcle_sr.study.creation import make_study
from napari_pcle_sr.study.diagnosis import summarise_diagnoses
from napari_pcle_sr.study.file import Study
from napari_pcle_sr.study.records import ReaderChoice
from napari_pcle_sr.study.save import save_summary
from napari_pcle_sr.study.sitting import Sitting
from napari_pcle_sr.study.summary import summarise

__all__ = [
    "ReaderChoice",
    "Sitting",
    "Study",
    "answers_beside",
    "compute_agreement",
    "make_study",
    "merge",
    "save_summary",
    "summarise",
    "summarise_diagnoses",
]
