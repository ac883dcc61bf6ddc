"""Time each reader, the TIFF writers, and the traces and signals commands, on small
and large inputs, at two lengths.

    python benchmarks/formats.py [NAME...]

Only the formats whose names contain a NAME are run. Times are CPU times. Memory is the peak of
Python's and NumPy's allocations over the whole job. Readers cache up to 64 MiB of frames.
"""

import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterable
from contextlib import chdir
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import av
import imagecodecs
import numpy as np
import tifffile
from common import print_header, print_row, simulate_capsule, simulate_probe
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate
from typer.testing import CliRunner

import napari_pcle_sr as sr
from napari_pcle_sr.cli import app
from napari_pcle_sr.core.channels import create_channels
from napari_pcle_sr.core.frames import Frames
from napari_pcle_sr.io.sequences import open_frames

FRAME_COUNTS_BY_SIDE = {336: (200, 2000), 680: (60, 600)}  # the shorter overfills the frame cache
SEEK_COUNT = 20
COMMAND_FRAME_COUNTS = (2, 20)  # short, as tracing the allocations of a per-fibre CSV is slow
COMMANDS = {
    "traces, per fibre": "traces a.pcle -o a.csv",
    "traces, 16 regions": "traces a.pcle -o a.csv --regions labels.npy",
    "traces, 16 regions, motion": "traces a.pcle -o a.csv --regions labels.npy --correct-motion",
    "signals": "signals a.pcle -o b.pcle",
}


def write_dicom(path: Path, shape: tuple[int, ...], syntax: str, data: bytes, **attributes) -> Path:
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.SOPClassUID = uid.VideoEndoscopicImageStorage
    dataset.SOPInstanceUID, dataset.SeriesInstanceUID = uid.generate_uid(), "1.2.3"
    dataset.NumberOfFrames, dataset.Rows, dataset.Columns, dataset.SamplesPerPixel = shape
    dataset.PhotometricInterpretation, dataset.PixelData = "RGB", data
    dataset.BitsAllocated = dataset.BitsStored = 8
    dataset.update(attributes)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_native_dicom(directory: Path, frames: Frames) -> Path:
    data = b"".join(frame.tobytes() for frame in frames)
    return write_dicom(directory / "a.dcm", frames.shape, uid.ExplicitVRLittleEndian, data)


def write_jpeg_dicom(directory: Path, frames: Frames) -> Path:
    data = encapsulate([imagecodecs.jpeg8_encode(frame) for frame in frames])
    return write_dicom(directory / "a.dcm", frames.shape, uid.JPEGBaseline8Bit, data)


def write_dicom_series(directory: Path, frames: Frames) -> Path:
    for index, frame in enumerate(frames):
        data, path = encapsulate([imagecodecs.jpeg8_encode(frame)]), directory / f"IM{index}"
        write_dicom(path, (1, *frame.shape), uid.JPEGBaseline8Bit, data, InstanceNumber=index)
    return directory


def write_video_dicom(name: str, codec: str, syntax: str, directory: Path, frames: Frames) -> Path:
    with av.open(directory / name, "w") as file:
        height, width = frames.shape[1:3]
        options = {"g": "12"} | ({"preset": "ultrafast"} if codec == "libx264" else {})
        stream = file.add_stream(codec, 25, options, height=height, width=width)
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())
    data = encapsulate([(directory / name).read_bytes()])
    return write_dicom(directory / "a.dcm", frames.shape, syntax, data)


def write_channels(name: str, directory: Path, frames: Frames) -> Path:
    return sr.save(frames, directory / name, channels=create_channels(3), overwrite=True)


def write_compressed_tiff(directory: Path, frames: Frames) -> Path:
    with tifffile.TiffWriter(path := directory / "a.tif") as file:
        for frame in frames:
            file.write(frame, compression="zstd", metadata=None)
    return path


TIFF_WRITERS = {
    "TIFF, ImageJ, 3 channels": partial(write_channels, "a.tif"),
    "TIFF, OME, 3 channels": partial(write_channels, "a.ome.tif"),
}
# Each function writes the frames into a directory, and returns the path to open.
INPUT_WRITERS: dict[str, Callable[[Path, Frames], Path]] = {
    **TIFF_WRITERS,
    "TIFF, plain, Zstandard": write_compressed_tiff,
    "DICOM, uncompressed": write_native_dicom,
    "DICOM, JPEG": write_jpeg_dicom,
    "DICOM, series of stills": write_dicom_series,
    "DICOM, MPEG-2": partial(write_video_dicom, "a.m2v", "mpeg2video", uid.MPEG2MPML),
    "DICOM, H.264": partial(write_video_dicom, "a.mp4", "libx264", uid.MPEG4HP41),
}


def measure_reader(path: Path) -> tuple[float, float, float, float]:
    """Return the ms to open `path`, per frame in order and per random frame, and the peak MiB."""
    start = time.process_time()
    frames = open_frames(path)
    open_end = time.process_time()
    for index in np.random.default_rng(0).choice(len(frames), SEEK_COUNT, replace=False):
        frames[int(index)]
    seek_end = time.process_time()
    tracemalloc.start()
    frames = open_frames(path)
    read_start = time.process_time()
    for index in range(len(frames)):
        frames[index]
    frame_seconds = (time.process_time() - read_start) / len(frames)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    seek_seconds = (seek_end - open_end) / SEEK_COUNT
    return 1000 * (open_end - start), 1000 * frame_seconds, 1000 * seek_seconds, peak_bytes / 2**20


def measure_job(run_job: Callable[[], object], frame_count: int) -> tuple[float, float]:
    """Return the ms per frame and the peak MiB, from separate runs, as tracing slows Python."""
    start = time.process_time()
    run_job()
    frame_seconds = (time.process_time() - start) / frame_count
    tracemalloc.start()
    run_job()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return 1000 * frame_seconds, peak_bytes / 2**20


def run_command(command: str) -> None:
    result = CliRunner().invoke(app, [*command.split(), "--overwrite"])
    assert result.exit_code == 0, result.output


def write_two_channel_signals(probe: str, frame_count: int) -> None:
    """Write a.pcle, and labels.npy with 16 square regions."""
    recording = simulate_probe(probe, frame_count)
    signals = np.array(list(recording.frames))[..., None] * np.float32([1, 2])
    sr.save_recording(replace(recording, frames=signals, reference=None), "a.pcle")
    side = len(recording.field) // 8
    np.save(
        "labels.npy",
        np.pad(np.kron(np.arange(1, 17).reshape(4, 4), np.ones((side, side))), 2 * side),
    )


def print_writer_table(names: list[str]) -> None:
    print_header("Writer", "Side (px)", "Frames", "Frame (ms)", "MiB")
    for label in filter_labels(TIFF_WRITERS, names):
        for side, frame_counts in FRAME_COUNTS_BY_SIDE.items():
            for frame_count in frame_counts:
                frames = np.broadcast_to(simulate_capsule(side, 1)[0], (frame_count, side, side, 3))
                with tempfile.TemporaryDirectory() as directory:
                    run_job = partial(TIFF_WRITERS[label], Path(directory), frames)
                    print_row(label, side, frame_count, *measure_job(run_job, frame_count))


def print_command_table(names: list[str]) -> None:
    print_header("Command, 2 channels", "Fibres", "Frames", "Frame (ms)", "MiB")
    for label in filter_labels(COMMANDS, names):
        for probe, frame_count in product(("1k", "28k"), COMMAND_FRAME_COUNTS):
            with tempfile.TemporaryDirectory() as directory, chdir(directory):
                write_two_channel_signals(probe, frame_count)
                run_job = partial(run_command, COMMANDS[label])
                if frame_count == COMMAND_FRAME_COUNTS[0]:
                    run_job()  # imports modules and compiles kernels
                print_row(label, probe, frame_count, *measure_job(run_job, frame_count))


def filter_labels(labels: Iterable[str], names: list[str]) -> list[str]:
    return [label for label in labels if not names or any(name in label for name in names)]


def print_reader_table(names: list[str]) -> None:
    print_header("Format", "Side (px)", "Frames", "Open (ms)", "Frame (ms)", "Seek (ms)", "MiB")
    for label in filter_labels(INPUT_WRITERS, names):
        for side, frame_counts in FRAME_COUNTS_BY_SIDE.items():
            for frame_count in frame_counts:
                with tempfile.TemporaryDirectory() as directory:
                    path = INPUT_WRITERS[label](
                        Path(directory), simulate_capsule(side, frame_count)
                    )
                    print_row(label, side, frame_count, *measure_reader(path))


if __name__ == "__main__":
    for print_table in (print_reader_table, print_writer_table, print_command_table):
        print_table(sys.argv[1:])
