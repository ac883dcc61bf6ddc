"""Reconstruct each distinct image of a recording once."""

from collections.abc import Callable, Sequence
from typing import Any

from napari_pcle_sr.core.transfer import ArrayOrTensor, concatenate_batches
from napari_pcle_sr.imaging.repeats import RepeatDetector
from napari_pcle_sr.methods.base import Reconstructor


def deduplicate_repeats(
    reconstruct: Reconstructor,
    repeats: RepeatDetector,
    fill_outside_fov: Callable[[int, Any], ArrayOrTensor],
) -> Reconstructor:
    """Wrap a reconstructor so that repeated frames reuse the result of their first occurrence.

    Parameters
    ----------
    reconstruct : Reconstructor
        Called only with first occurrences.
    repeats : RepeatDetector
        Maps a frame index to its first occurrence.
    fill_outside_fov : Callable[[int, Any], ArrayOrTensor]
        Called with `(index, image)` for each repeat. Returns a copy of `image` with that frame's
        own pixels outside the field of view, where a burnt-in clock may have changed.

    Returns
    -------
    Reconstructor
        Accepts any frame indices.
    """
    last_image: dict[int, ArrayOrTensor] = {}  # the next call may start with a repeat of it

    def reconstruct_deduplicated(indices: Sequence[int]) -> ArrayOrTensor:
        nonlocal last_image
        first_indices = [repeats.find_first_occurrence(index) for index in indices]
        images = dict(last_image)
        if missing_indices := sorted({*first_indices} - {*images}):
            images.update(zip(missing_indices, reconstruct(missing_indices), strict=True))
        last_image = {first_indices[-1]: images[first_indices[-1]]}
        return concatenate_batches(
            [
                (
                    images[first_index]
                    if first_index == index
                    else fill_outside_fov(index, images[first_index])
                )[None]
                for index, first_index in zip(indices, first_indices, strict=True)
            ]
        )

    return reconstruct_deduplicated
