"""Loading of the training images, and their split into a training set and a validation set."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, sample_frames_evenly
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.io.formats.images import IMAGE_SUFFIXES
from napari_pcle_sr.io.sequences import open_frames
from napari_pcle_sr.simulation.fibre import to_unit_grey

MIN_IMAGE_SIZE_PX = 32
MAX_FRAMES_PER_FILE = 16
VALIDATION_FRACTION = 0.06
SAVED_FRAME_PATTERN = "frame-[0-9]*.png"  # one frame of a clip that was saved as a directory


@dataclass(frozen=True)
class ImageDataset:
    """Grey images, each labelled with its source.

    Attributes
    ----------
    images : list of (h, w) float32 arrays
        Intensities in [0, 1].
    source_ids : list of str
        One per image. The frames of a clip share an ID, and so do copies of a file.
    """

    images: list[Array]
    source_ids: list[str]

    def split_train_validation(self) -> tuple[list[Array], list[Array]]:
        """Split by source, so that a clip's near-identical frames stay in one set.

        A dataset with only one source is split by image region instead: the bottom
        quarter of every frame is held out.

        Returns
        -------
        training_images, validation_images : list of (h, w) arrays
        """
        images_by_source: dict[str, list[Array]] = {}
        for source_id, image in zip(self.source_ids, self.images, strict=True):
            images_by_source.setdefault(source_id, []).append(image)
        groups = list(images_by_source.values())
        if len(groups) == 1:
            parts = [np.split(image, [len(image) * 3 // 4]) for image in self.images]
            return [top for top, _ in parts], [bottom for _, bottom in parts]
        order = np.random.default_rng(0).permutation(len(groups))
        validation_count = max(round(VALIDATION_FRACTION * len(groups)), 1)
        return (
            [image for index in order[validation_count:] for image in groups[index]],
            [image for index in order[:validation_count] for image in groups[index]],
        )

    def to_metadata(self) -> dict[str, object]:
        """Return the image count and digest, which identify the dataset without a file name."""
        return {"image count": len(self.images), "image digest": _compute_digest(self.images)}


def load_dataset(paths: Iterable[Path]) -> ImageDataset:
    """Read image files, stacks and clips as grey images.

    Parameters
    ----------
    paths : iterable of Path
        Files, or directories that are searched recursively for images. A stack or a clip
        contributes at most `MAX_FRAMES_PER_FILE` evenly spaced frames.

    Returns
    -------
    ImageDataset
    """
    images: list[Array] = []
    source_ids: list[str] = []
    files = _list_image_files(paths)
    for index, path in enumerate(files):
        report_progress("Reading images", index, len(files))
        frames = sample_frames_evenly(open_frames(path), MAX_FRAMES_PER_FILE)
        if min(frames.shape[1:3]) < MIN_IMAGE_SIZE_PX:
            raise InputError(
                f"{path.name} is too small to train on: its shape {frames.shape[1:3]}"
                f" must be at least {MIN_IMAGE_SIZE_PX} px on each axis."
            )
        grey_frames = [to_unit_grey(frame) for frame in frames]
        is_saved_frame = path.match(SAVED_FRAME_PATTERN)
        source_id = str(path.parent.resolve()) if is_saved_frame else _compute_digest(grey_frames)
        images += grey_frames
        source_ids += [source_id] * len(grey_frames)
    return ImageDataset(images, source_ids)


def load_images(paths: Iterable[Path]) -> list[Array]:
    """Return the images of `load_dataset`: (h, w) float32 arrays in [0, 1]."""
    return load_dataset(paths).images


def _list_image_files(paths: Iterable[Path]) -> list[Path]:
    """Expand each directory to the image files under it, recursively."""
    files = []
    for path in paths:
        if path.is_dir():
            entries = sorted(path.rglob("[!.]*"))
            files += [entry for entry in entries if entry.suffix.lower() in IMAGE_SUFFIXES]
        else:
            files.append(path)
    if not files:
        raise InputError("There are no images to train on: images must list at least one image.")
    return files


def _compute_digest(images: list[Array]) -> str:
    """Hash the pixel values with SHA-256, truncated to 16 hexadecimal digits."""
    digest = hashlib.sha256()
    for image in images:
        digest.update(image.tobytes())
    return digest.hexdigest()[:16]
