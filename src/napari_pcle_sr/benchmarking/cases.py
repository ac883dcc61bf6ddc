"""Test cases: the recordings, with their references, that each input gives."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from io import BytesIO
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from napari_pcle_sr.benchmarking.options import REST, BenchmarkOptions, parse_noise_level
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frame_cache import CachedFrames
from napari_pcle_sr.core.frames import Array, Frames, stack_frames
from napari_pcle_sr.data.recording import Kind, Recording
from napari_pcle_sr.data.selection import drop_repeated_frames
from napari_pcle_sr.evaluation.self_test import create_self_test_recording
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.imaging.bicubic import resize_bicubic
from napari_pcle_sr.io.directories import is_unrelated_table
from napari_pcle_sr.io.load import open_recording
from napari_pcle_sr.io.readers import list_suffixes
from napari_pcle_sr.io.sequences import open_frames
from napari_pcle_sr.io.tree import iter_recordings
from napari_pcle_sr.methods.result import Result
from napari_pcle_sr.simulation.codecs import round_trip_video
from napari_pcle_sr.simulation.fibre import record_references, simulate, to_unit_grey

AS_RECORDED = "as recorded"
MAX_CLIP_FRAMES = 48  # of a clip that serves as the reference
MPEG_QUANTISER_SCALE = 5

type BenchmarkInput = Path | Recording
type Cases = Iterator[tuple[str, Recording]]  # with the name of each one's condition


def list_inputs(inputs: Iterable[str | Path | Recording]) -> list[BenchmarkInput]:
    """Replace each directory by the files under it, without companions such as flat fields."""
    found: list[BenchmarkInput] = []
    for source in inputs:
        if isinstance(source, Recording):
            found.append(source)
        elif (path := Path(source).absolute()).is_dir():
            files = (file for group in iter_recordings(path) for file in group)
            found += [file for file in files if not is_unrelated_table(file)]
        else:
            found.append(path)
    return found


def create_cases(
    source: BenchmarkInput, bundle: Bundle | None, options: BenchmarkOptions, seed: int
) -> Cases:
    """Yield one recording per condition.

    A recording with a reference or with fibre signals is scored as it is. Any other input is
    itself the reference, and is degraded by the forward model of `options.kind`.
    """
    if isinstance(source, Path):
        is_image = source.suffix.lower() in list_suffixes("image")
        if is_image and len(frames := open_frames(source)) == 1:
            source = Recording(Kind.CAPSULE if bundle is None else Kind.PCLE, frames, source.name)
        else:
            source = open_recording(source)
    if source.reference is not None or source.modality.has_fibres:
        yield AS_RECORDED, source
    elif bundle is None:
        yield from _create_capsule_cases(replace(source, kind=Kind.CAPSULE), options)
    else:
        for condition, recording in _create_fibre_cases(source, bundle, options, seed):
            yield (
                condition,
                _create_scanner_video(recording) if options.kind == "pcle" else recording,
            )


def _create_capsule_cases(source: Recording, options: BenchmarkOptions) -> Cases:
    """Yield the downsampled frames, and the same after JPEG compression if that is requested."""
    recording = create_self_test_recording(source, options.scale)
    frames = recording.frames
    yield (
        "clean",
        replace(recording, frames=CachedFrames(frames.__getitem__, frames.shape, frames.dtype)),
    )
    if quality := options.jpeg_quality:
        if frames.dtype != np.uint8 or frames.shape[3:] not in ((), (3,)):
            raise InputError("jpeg_quality needs grey or RGB frames of dtype uint8.")

        def compress_frame(index: int) -> Array:
            Image.fromarray(frames[index]).save(file := BytesIO(), "JPEG", quality=quality)
            return np.asarray(Image.open(file))

        compressed = CachedFrames(compress_frame, frames.shape, frames.dtype)
        yield f"JPEG {quality}", replace(recording, frames=compressed)


def _create_fibre_cases(
    source: Recording, bundle: Bundle, options: BenchmarkOptions, seed: int
) -> Cases:
    """Yield simulated signals: of a still image in each motion, or of a clip in its own."""
    clip = _crop_clip(source, bundle.shape) if len(source) > 1 else None
    motions = options.motion if clip is None else ("real",)
    for motion, level in product(motions, options.noise):
        gain, noise = parse_noise_level(level)
        references: Frames | None = clip
        if motion == REST:
            still = simulate(source.frames[0], bundle, motion="path", frames=1, seed=seed).reference
            assert still is not None
            references = np.broadcast_to(still[0], (options.frames, *bundle.shape))
        if references is None:
            arguments = {"motion": motion, "frames": options.frames, "gain": gain, "noise": noise}
            recording = simulate(source.frames[0], bundle, seed=seed, **arguments)  # type: ignore[arg-type]
        else:
            fibre_gains = np.random.default_rng(seed).normal(1, gain, len(bundle))
            recording = record_references(references, bundle, fibre_gains, noise, seed)
        signals = stack_frames(recording.frames, range(len(recording)))  # so that it is not timed
        yield f"motion: {motion}, noise: {level}", replace(recording, frames=signals)


def _crop_clip(source: Recording, shape: tuple[int, int]) -> Array:
    """Return a clip's first distinct images, cropped to the field of view and resized."""
    candidates = range(min(len(source), 5 * MAX_CLIP_FRAMES))
    indices = drop_repeated_frames(source, candidates)[:MAX_CLIP_FRAMES]
    rows, columns = (np.flatnonzero(source.field.any(axis)) for axis in (1, 0))
    crops = stack_frames(source.frames, indices)[:, rows[0] : rows[-1] + 1]
    crops = crops[:, :, columns[0] : columns[-1] + 1]
    # One call, so that all frames share one intensity scale.
    images = to_unit_grey(np.concatenate(list(crops))).reshape(crops.shape[:3])
    return np.stack([resize_bicubic(image, *shape).clip(0, 1) for image in images])


def _create_scanner_video(recording: Recording) -> Recording:
    """Convert signals to what a scanner exports: Delaunay images as 8-bit MPEG-1 video."""
    references = recording.reference
    assert references is not None
    images = np.stack(list(Result(recording, "delaunay")))
    frames = np.rint(255 * images).clip(0, 255).astype(np.uint8)
    decoded = round_trip_video(frames, "mpeg1video", MPEG_QUANTISER_SCALE)
    return Recording(
        Kind.PCLE,
        decoded / np.float32(255),
        mask=recording.field,
        merge_repeats=False,
        reference=references,
    )
