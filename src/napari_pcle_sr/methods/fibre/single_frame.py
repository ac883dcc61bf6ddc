"""Shared pipeline of the single-frame fibre methods: channels and missing fibres."""

from collections.abc import Callable, Sequence

import numpy as np

from napari_pcle_sr.core.frames import Array, Frames, stack_frames
from napari_pcle_sr.core.transfer import ArrayOrTensor, concatenate_batches, move_channels_last
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.fibre.signals import select_valid_fibres
from napari_pcle_sr.methods.base import Reconstructor

# Maps finite single-channel signals (k, n) on a bundle to images (k, h, w).
SignalSolver = Callable[[Array, Bundle], ArrayOrTensor]


def create_single_frame_reconstructor(
    recording: Recording, solver: SignalSolver, signals: Frames | None = None
) -> Reconstructor:
    """Create a reconstructor that processes each frame and channel independently.

    Parameters
    ----------
    recording : Recording
        Fibre signals or raw frames.
    solver : SignalSolver
        Receives only the fibres whose signals are finite.
    signals : Frames, optional
        The signals to read. Default: `recording.signals`.

    Returns
    -------
    Reconstructor
        Maps frame indices to images (k, h, w[, c]).
    """
    bundle, signals = recording.bundle, recording.signals if signals is None else signals
    channel_shape = signals.shape[2:]

    def reconstruct_frames(indices: Sequence[int]) -> ArrayOrTensor:
        values = stack_frames(signals, indices).astype(np.float32, copy=False)
        if channel_shape:
            values = values.swapaxes(1, 2).reshape(-1, len(bundle))
        images = _solve_valid_fibres(values, bundle, solver)
        return (
            move_channels_last(images.reshape(len(indices), *channel_shape, *bundle.shape))
            if channel_shape
            else images
        )

    return reconstruct_frames


def _solve_valid_fibres(signals: Array, bundle: Bundle, solver: SignalSolver) -> ArrayOrTensor:
    """Apply `solver` to the finite signals; a frame with too few of them gives zeros."""
    is_valid = np.isfinite(signals)
    if is_valid.all():
        return solver(signals, bundle)
    if (is_valid != is_valid[0]).any():
        return concatenate_batches(
            [_solve_valid_fibres(row[None], bundle, solver) for row in signals]
        )
    if (valid_bundle := select_valid_fibres(bundle, is_valid[0])) is None:
        return np.zeros((len(signals), *bundle.shape), np.float32)
    return solver(signals[:, is_valid[0]], valid_bundle)
