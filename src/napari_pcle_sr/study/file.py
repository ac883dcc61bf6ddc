"""The .pclestudy format: a ZIP of the plan and the rendered images, identical for all readers.

It contains no file name and no pixel from outside the field of view.
"""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
from PIL import Image

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.io.formats.images import PILLOW_ERRORS
from napari_pcle_sr.io.formats.npz import ZIP_ERRORS
from napari_pcle_sr.io.reading import check_byte_count, translate_read_errors
from napari_pcle_sr.study.header import HEADER_ERRORS, STUDY_SUFFIX, load_header
from napari_pcle_sr.study.plan import (
    PairTrial,
    StudyPlan,
)

PLAN_MEMBER_NAME = "plan.json"
# ZipFile raises KeyError for a missing member.
PLAN_ERRORS = (*ZIP_ERRORS, KeyError, *HEADER_ERRORS)
IMAGE_ERRORS = (*ZIP_ERRORS, KeyError, *PILLOW_ERRORS)


class Study:
    """A .pclestudy file, opened for reading.

    Parameters
    ----------
    path : str or Path
        A file written by `make_study`.

    Attributes
    ----------
    plan : StudyPlan
        The question, methods and frames.
    trial_count : int
        The number of trials per reader.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        with (
            translate_read_errors(self.path, "a study", PLAN_ERRORS),
            ZipFile(self.path) as zip_file,
        ):
            check_byte_count(max((member.file_size for member in zip_file.infolist()), default=0))
            self.plan = load_header(STUDY_SUFFIX, StudyPlan, zip_file.read(PLAN_MEMBER_NAME))
            self.trial_count = self.plan.trial_count

    def pictures(self, trial: PairTrial) -> list[Array]:
        """Decode the images of `trial`.

        Returns
        -------
        list of ndarray
            The left and the right image, each (h, w, 3) uint8.
        """
        return [self.read_clip(trial.recording, trial.frame, label)[0] for label in trial[2:]]

    def read_clip(self, recording_number: int, frame_index: int, label: str) -> list[Array]:
        """Decode the images, each (h, w, 3) uint8, of the clip that starts at `frame_index`."""
        with (
            translate_read_errors(self.path, "a study", IMAGE_ERRORS),
            ZipFile(self.path) as zip_file,
        ):
            if zip_file.comment != self.plan.id.encode():
                raise InputError("The file was replaced by another study; open it again.")
            member_names = (
                get_member_name(recording_number, frame_index, label, position)
                for position in range(self.plan.clip_length)
            )
            images = (Image.open(zip_file.open(name), formats=["PNG"]) for name in member_names)
            return [np.asarray(image.convert("RGB")) for image in images]


def get_member_name(recording_number: int, frame_index: int, label: str, position: int) -> str:
    """Return the ZIP member of the image at `position` in a clip."""
    return f"{recording_number}/{frame_index}/{label}{f'.{position}' if position else ''}.png"
