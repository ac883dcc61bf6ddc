"""Several methods on one recording: images of the same scene, and their scores."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter
from typing import Any

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, Frames, LazyFrames
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.core.transfer import ArrayOrTensor
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.redaction import RedactedRecording, RedactionOptions, redact_recording
from napari_pcle_sr.evaluation.method_runner import MethodRunner, get_default_methods
from napari_pcle_sr.evaluation.output_grid import OutputGrid, Region
from napari_pcle_sr.evaluation.scoring import HOLD_OUT, SCORE_DESCRIPTIONS, Scorer
from napari_pcle_sr.evaluation.self_test import create_self_test_recording
from napari_pcle_sr.methods.registry import REFERENCE, SOURCE, find_method_for_weights
from napari_pcle_sr.methods.result import Result

__all__ = [
    "HOLD_OUT",
    "REFERENCE",
    "SCORE_DESCRIPTIONS",
    "SOURCE",
    "Comparison",
    "FrameComparison",
    "MethodResult",
    "Region",
    "find_method_for_weights",
]


@dataclass(frozen=True, eq=False)
class MethodResult:
    """One method's image, scores and run time for one frame."""

    image: Array
    scores: dict[str, float]  # keyed by `Comparison.score_names`
    milliseconds: float
    device: str
    is_first_call: bool = False  # the time then includes one-off initialisation


@dataclass(frozen=True, eq=False)
class FrameComparison:
    """All images and scores of one frame. The images cover one scene, each at its own size."""

    index: int
    source: Array
    reference: Array | None
    outcomes: dict[str, MethodResult]

    @property
    def images(self) -> dict[str, Array]:
        """The images by label, in display order."""
        method_images = {name: result.image for name, result in self.outcomes.items()}
        reference = {} if self.reference is None else {REFERENCE: self.reference}
        return {SOURCE: self.source, **method_images, **reference}

    @property
    def score_rows(self) -> list[dict[str, Any]]:
        """One table row for each method."""
        return [
            {"frame": self.index, "method": name, **result.scores}
            | {"ms": round(result.milliseconds, 2), "device": result.device}
            for name, result in self.outcomes.items()
        ]


class Comparison:
    """A lazy sequence of `FrameComparison`: `comparison[i]` runs every method on frame i.

    Parameters
    ----------
    recording : Recording
    methods : iterable of str, optional
        Default: the baseline and the default method, where they can run with `options`, and the
        method that `options.weights` was trained for.
    options : Options, optional
        `weights` applies to the method that it was trained for, and each of `parameters` to the
        methods that declare it.
    self_test : bool, default False
        Downsample capsule frames by `options.scale`, and use the originals as the reference.

    Attributes
    ----------
    input_recording : Recording
        As given. In a self-test, `recording` is its downsampled version.
    shape, step, origin
        See `OutputGrid`.
    pixel_size : float or None
        µm per pixel of the results.
    """

    def __init__(
        self,
        recording: Recording,
        methods: Iterable[str] | None = None,
        options: Options | None = None,
        *,
        self_test: bool = False,
    ) -> None:
        self.options, self.is_self_test = options or Options(), self_test
        self.input_recording = recording
        self.scale = recording.modality.get_scale(self.options.scale)
        self.recording = (
            create_self_test_recording(recording, self.scale) if self_test else recording
        )
        self.source_frames = recording.modality.get_source_frames(self.recording)

        self._grid = grid = OutputGrid(self.recording, self.scale, is_self_test=self_test)
        self.shape, self.step, self.origin = grid.shape, grid.step, grid.origin
        self.pixel_size = recording.pixel_size and recording.pixel_size * self.step

        self._runner = MethodRunner(self.recording, self.options)
        self.retrained_method = self._runner.retrained_method
        self.methods = self._select_methods(methods)
        self._called_methods: set[str] = set()
        self._scorer = Scorer(self.recording, grid)

    def __len__(self) -> int:
        return len(self.recording)

    def __getitem__(self, index: int, /) -> FrameComparison:
        return self.compare_frame(index, self.methods)

    def __iter__(self) -> Iterator[FrameComparison]:
        return (self[index] for index in range(len(self)))

    def with_methods(self, methods: Iterable[str]) -> Comparison:
        """Return a comparison of other `methods` that shares this one's caches."""
        comparison = copy(self)
        comparison.methods = tuple(methods)
        return comparison

    def redact(self, options: RedactionOptions | None = None) -> Comparison:
        """Return the same comparison of the redacted recording; itself if that is what it is."""
        if isinstance(self.recording, RedactedRecording):
            return self
        recording = redact_recording(self.input_recording, options)
        comparison = Comparison(recording, options=self.options, self_test=self.is_self_test)
        comparison.contrast_limits = self.contrast_limits
        return comparison.with_methods(self.methods)

    def compare_frame(
        self,
        index: int,
        methods: Iterable[str],
        region: Region | None = None,
        *,
        hold_out: bool = True,
    ) -> FrameComparison:
        """Run `methods` on frame `index`. See `run_method` for `region` and `hold_out`."""
        index = range(len(self))[index]
        results = {
            name: self.run_method(name, index, region, hold_out=hold_out) for name in methods
        }
        reference = None if self.references is None else self.references[index]
        return FrameComparison(index, self.source_frames[index], reference, results)

    def run_method(
        self, name: str, index: int, region: Region | None = None, *, hold_out: bool = True
    ) -> MethodResult:
        """Reconstruct, time and score one frame.

        Parameters
        ----------
        name : str
            The method.
        index : int
            The frame.
        region : (top, left, bottom, right), optional
            The part of the output grid to score. Default: the whole field of view.
        hold_out : bool, default True
            If False, omit the hold-out error, which takes two more reconstructions.
        """
        result, is_first_call = self.get_result(name), name not in self._called_methods
        start_time = perf_counter()
        image = result.to_array(device_image := result.on_device(index))
        milliseconds = 1000 * (perf_counter() - start_time)
        self._called_methods.add(name)
        scores = self.compute_scores(device_image, index, region)
        if hold_out and HOLD_OUT in self.score_names:
            scores[HOLD_OUT] = self.compute_hold_out_error(name, device_image, index, region)
        return MethodResult(image, scores, milliseconds, result.device, is_first_call)

    def get_result(self, name: str) -> Result:
        """Return the lazy frames of the method `name`, which is initialised on first use."""
        return self._runner.get_result(name)

    def get_method_options(self, name: str) -> Options:
        """Return the options of the method `name`: its own weights and validated parameters."""
        return self._runner.get_options(name)

    def get_frames(self, label: str) -> Frames:
        """Return the lazy images of the source, the reference or a method, initialising nothing."""
        if label == SOURCE:
            return self.source_frames
        if label == REFERENCE and self.references is not None:
            return self.references
        recording = self.recording
        shape, dtype = recording.modality.get_result_shape_and_dtype(recording, self.scale)
        return LazyFrames(lambda index: self.get_result(label)[index], shape, dtype)

    def compute_scores(
        self, image: ArrayOrTensor, index: int, region: Region | None = None, margin: int = 0
    ) -> dict[str, float]:
        """Return the PSNR and SSIM of `image` for frame `index`; nothing without a reference.

        The scored pixels are eroded by `margin` pixels.
        """
        return self._scorer.compute_reference_scores(image, index, region, margin)

    def compute_hold_out_error(
        self, name: str, image: ArrayOrTensor, index: int, region: Region | None = None
    ) -> float:
        """Return the hold-out error of the method `name`, whose frame `index` is `image`."""
        return self._scorer.compute_hold_out_error(self.get_result(name), image, index, region)

    def get_score_mask(self, region: Region | None = None) -> Array:
        """Return the mask, (h, w), of the pixels that are scored."""
        return self._grid.get_region_mask(region)

    @property
    def field(self) -> Array:
        """The field-of-view mask on the output grid."""
        return self._grid.fov_mask

    @property
    def score_names(self) -> tuple[str, ...]:
        """The keys of each `MethodResult.scores`."""
        return self._scorer.score_names

    @property
    def references(self) -> Frames | None:
        """The reference of every frame, if there is one."""
        return self._scorer.references

    @property
    def reference_name(self) -> str:
        return "" if self.references is None else self.recording.reference_name or "the reference"

    @property
    def data_range(self) -> float:
        """The peak value in PSNR and SSIM."""
        return self._scorer.data_range

    @cached_property
    def contrast_limits(self) -> tuple[float, float]:
        """The values displayed as black and white, in every image of every frame."""
        return self.recording.modality.compute_contrast_limits(self.recording)

    def _select_methods(self, requested: Iterable[str] | None) -> tuple[str, ...]:
        """Return the validated method names, which include that of `options.weights`."""
        names = tuple(
            get_default_methods(self.recording, self.options) if requested is None else requested
        )
        if (retrained := self.retrained_method) and retrained.name not in names:
            if requested is not None:
                raise InputError(f"The weights are for '{retrained.name}', which is not compared.")
            names = (*names, retrained.name)
        for name in names:
            self.get_method_options(name)  # rejects an unknown name or an invalid parameter
        return names
