"""A method applied to a recording, computed on demand."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from math import prod
from typing import cast

import numpy as np

from napari_pcle_sr.core import devices
from napari_pcle_sr.core.errors import InputError, PcleError
from napari_pcle_sr.core.frames import Array, stack_frames
from napari_pcle_sr.core.limits import check_pixel_count
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.core.transfer import (
    ArrayOrTensor,
    concatenate_batches,
    is_on_gpu,
    start_download,
    to_numpy,
)
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.methods.base import Reconstructor, SupportMapProvider
from napari_pcle_sr.methods.registry import find_method, list_methods, list_runnable_methods
from napari_pcle_sr.methods.strength import blend_with_source

BATCH_VALUES = 2**18  # output values per batch on a CPU


class Result:
    """Lazy reconstructed frames: `result[i]` computes one, and iteration streams all in batches.

    Parameters
    ----------
    recording : Recording
    method : str, optional
        The name of a method. Default: the default method for the recording.
    options : Options, optional

    Attributes
    ----------
    shape : tuple of int
        (t, h, w[, c]).
    dtype : numpy.dtype
        The frames' dtype for capsule frames, else float32.
    options : Options
        With the resolved device, and the validated value of every parameter of the method.
    """

    def __init__(
        self, recording: Recording, method: str | None = None, options: Options | None = None
    ) -> None:
        options = options or Options()
        self.recording = recording
        self.method = find_method(recording.kind, method, len(recording))
        self._check_options(options)
        device = devices.resolve_device(options.device, self.method.needs_torch)
        self.device = device if self.method.supports_gpu else "cpu"
        parameters = self.method.validate_parameters(options.parameters)
        self.options = replace(options, device=self.device, parameters=parameters)

        modality = recording.modality
        self.scale = modality.get_scale(options.scale)
        self.shape, self.dtype = modality.get_result_shape_and_dtype(recording, self.scale)
        check_pixel_count(*self.shape[1:3])

        self._reconstructor = self._unblended_reconstructor = self.method.prepare(
            recording, self.options
        )
        if options.strength < 1 and not self.method.is_baseline:
            self._reconstructor = blend_with_source(
                self._reconstructor,
                self._create_source_reader(),
                options.strength,
                is_integer=self.dtype.kind != "f",
            )
        value_count = devices.scale_batch_size(BATCH_VALUES, self.device)
        self._batch_size = max(value_count // max(prod(self.shape[1:]), 1), 1)

    @property
    def pixel_size(self) -> float | None:
        """µm per pixel of the result, where the recording's is known."""
        grid_pixel_size = self.recording.grid_pixel_size
        return grid_pixel_size and grid_pixel_size / self.scale

    def __len__(self) -> int:
        return len(self.recording)  # that of a stream grows

    def __getitem__(self, index: int, /) -> Array:
        return self.to_array(self.on_device(index))

    def __iter__(self) -> Iterator[Array]:
        for batch in self.iter_batches():
            yield from batch

    def on_device(self, index: int) -> ArrayOrTensor:
        """Return frame `index`, (h, w[, c]): an array on the CPU, or a tensor on a GPU."""
        index = range(len(self))[index]
        frame = self._compute_batch(range(index, index + 1))[0]
        return frame if is_on_gpu(frame) else self.to_array(frame)

    def to_array(self, frames: ArrayOrTensor) -> Array:
        """Convert frames from the device, where most are float32, to an array of `dtype`."""
        return to_numpy(frames).astype(self.dtype, copy=False)

    def support(self, index: int) -> Array:
        """Return the number of frames used at each pixel, (h, w); 0 outside the field of view."""
        if not self.method.has_support_map:
            reason = "has no support map" if self.method.looks_ahead else "uses one frame only"
            raise InputError(f"The method '{self.method.name}' {reason}.")
        provider = cast(SupportMapProvider, self._unblended_reconstructor)
        return np.asarray(provider.support(range(len(self))[index]))

    def iter_batches(self, frame_range: range | None = None) -> Iterator[Array]:
        """Yield all frames, or consecutive ones, in batches, (k, h, w[, c]).

        On a GPU, downloads overlap computation.
        """
        start, stop = (frame_range.start, frame_range.stop) if frame_range else (0, len(self))
        pending_downloads = deque[Callable[[], Array]]()
        while start < stop:
            batch = self._compute_batch(range(start, min(start + self._batch_size, stop)))
            start += len(batch)
            pending_downloads.append(start_download(batch))
            max_pending = int(is_on_gpu(batch) and start < stop)
            while len(pending_downloads) > max_pending:
                yield self.to_array(pending_downloads.popleft()())

    def _create_source_reader(self) -> Reconstructor:
        """Return the reader of the images at strength 0: the frames, or the baseline's result."""
        recording = self.recording
        if recording.modality.source_is_baseline:
            return partial(stack_frames, recording.frames)
        baseline = next(method for method in list_methods(recording.kind) if method.is_baseline)
        return baseline.prepare(recording, Options("cpu", scale=self.options.scale))

    def _check_options(self, options: Options) -> None:
        """Reject weights or a scale that the method cannot use."""
        method = self.method
        if options.weights and not method.has_weights:
            raise InputError(f"The method '{method.name}' takes no weights.")
        if method.dictionary or method.scales is None:
            return  # the factory of a dictionary method checks the scale in its weights file
        if method not in (runnable_methods := list_runnable_methods(method.kind, options)):
            raise InputError(
                f"scale must be {_join_alternatives(method.scales)} for the method "
                f"'{method.name}', got {options.scale}; at that scale, use "
                f"{_join_alternatives(other.name for other in runnable_methods)}."
            )

    def _compute_batch(self, indices: range) -> ArrayOrTensor:
        """Reconstruct those frames, halving the batch size after an out-of-memory error."""
        try:
            return self._reconstructor(indices)
        except (MemoryError, RuntimeError) as error:
            if not devices.is_out_of_memory(error):
                raise
        if len(indices) == 1:
            raise PcleError(f"'{self.method.name}' ran out of memory on the {self.device}.")
        self._batch_size, batches = len(indices) // 2, []
        while indices:
            batch_indices, indices = indices[: self._batch_size], indices[self._batch_size :]
            batches.append(self._compute_batch(batch_indices))
        return concatenate_batches(batches)


def _join_alternatives(values: Iterable[object]) -> str:
    """Join values as in "2, 3 or 4"."""
    return " or ".join(", ".join(map(str, values)).rsplit(", ", 1))
