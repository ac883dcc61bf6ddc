"""Scores of results: PSNR and SSIM against a reference, or else the hold-out error."""

from functools import cached_property

from scipy.ndimage import binary_erosion

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Frames, LazyFrames
from napari_pcle_sr.core.transfer import ArrayOrTensor
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.evaluation.output_grid import OutputGrid, Region
from napari_pcle_sr.methods.result import Result
from napari_pcle_sr.quality.holdout import HoldOut
from napari_pcle_sr.quality.metrics import psnr, ssim

HOLD_OUT = "Hold-out error"
SCORE_DESCRIPTIONS = {
    "PSNR": "How close the image is to the reference, in decibels. Higher is better.",
    "SSIM": "How alike its structure is to the reference's, up to 1. Higher is better.",
    HOLD_OUT: "How far the method is from fibre signals that it has not seen, in the signals' "
    "units. Lower is better. It needs no reference, and ranks methods on one frame.",
}


class Scorer:
    """Scores results for `recording` inside the field of view of `grid`, without rescaling."""

    def __init__(self, recording: Recording, grid: OutputGrid) -> None:
        self._recording, self._grid = recording, grid
        self._hold_outs: dict[str, HoldOut] = {}
        self._check_reference()

    @property
    def score_names(self) -> tuple[str, ...]:
        """PSNR and SSIM need a reference; without one, fibre data has the hold-out error."""
        if self.references is not None:
            return "PSNR", "SSIM"
        return (HOLD_OUT,) if self._recording.modality.supports_hold_out else ()

    @cached_property
    def references(self) -> Frames | None:
        """The reference of every frame, (t, h, w[, c]), if there is one."""
        reference, frame_count = self._recording.reference, len(self._recording)
        if reference is None or len(reference) == frame_count:
            return reference
        shape = (frame_count, *reference.shape[1:])
        return LazyFrames(lambda _: reference[0], shape, reference.dtype)

    @property
    def data_range(self) -> float:
        """The peak in PSNR and SSIM: the recording's full-scale value."""
        return self._recording.effective_full_scale

    def compute_reference_scores(
        self, image: ArrayOrTensor, index: int, region: Region | None = None, margin: int = 0
    ) -> dict[str, float]:
        """Return the PSNR and SSIM of `image` for frame `index`; nothing without a reference."""
        if self.references is None:
            return {}
        mask, reference = self._grid.get_region_mask(region), self.references[index]
        if margin and not (mask := binary_erosion(mask, iterations=margin)).any():
            raise InputError(f"margin {margin} leaves no pixel of the field of view to score.")
        if self._recording.is_rgb:
            image, reference = image[..., :3], reference[..., :3]
        return {
            "PSNR": psnr(image, reference, self.data_range, mask),
            "SSIM": ssim(image, reference, self.data_range, mask),
        }

    def compute_hold_out_error(
        self, result: Result, image: ArrayOrTensor, index: int, region: Region | None = None
    ) -> float:
        """Return the hold-out error of `image`, which is `result[index]`; NaN if too few fibres."""
        if (name := result.method.name) not in self._hold_outs:
            self._hold_outs[name] = HoldOut(result)
        mask = region and self._grid.get_region_mask(region)
        return self._hold_outs[name].score(index, mask, image)

    def _check_reference(self) -> None:
        """Reject a reference whose frame count, size or channels differ from the results'."""
        recording = self._recording
        if (reference := recording.reference) is None:
            return
        channels = recording.modality.get_result_shape_and_dtype(recording, 1)[0][3:]
        expected_shape = (len(recording), *self._grid.shape, *channels)
        if (
            len(reference) not in (1, len(recording))
            or reference.shape[1:3] != self._grid.shape
            or reference.shape[3:] not in (((3,), (4,)) if recording.is_rgb else (channels,))
        ):
            raise InputError(
                f"The reference, {recording.reference_name or 'unnamed'}, has shape "
                f"{reference.shape}, but the results have shape {expected_shape}."
            )
