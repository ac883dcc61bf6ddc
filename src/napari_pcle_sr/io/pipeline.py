"""Overlap decoding, reconstruction and encoding while frames are written."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context

from napari_pcle_sr.core.frame_cache import CachedFrames
from napari_pcle_sr.core.frames import Array, Frames
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.methods.result import Result

READ_AHEAD_FRAMES = 16


@contextmanager
def prefetch_frames(frames: Frames, frame_range: range | None = None) -> Iterator[Iterator[Array]]:
    """Provide an iterator over `frames` that computes the next batch in a background thread.

    `frame_range` selects consecutive frames. Default: all.
    """
    indices = frame_range or range(len(frames))
    source_frames = frames.recording.frames if isinstance(frames, Result) else None
    if isinstance(frames, Result):
        batches = frames.iter_batches(indices)
    else:
        batches = (frames[index][None] for index in indices)
    compute_pool, read_pool = ThreadPoolExecutor(1, "pcle-work"), ThreadPoolExecutor(1, "pcle-read")
    context = copy_context()  # carries the progress observer, and so cancellation

    def iter_frames() -> Generator[Array]:
        yielded_count = requested_count = 0
        report_progress("Saving", 0, len(indices))
        pending = compute_pool.submit(context.run, next, batches)
        while yielded_count < len(indices):
            batch = pending.result()
            if (computed_count := yielded_count + len(batch)) < len(indices):
                pending = compute_pool.submit(context.run, next, batches)
            if isinstance(source_frames, CachedFrames):
                stop = min(
                    computed_count
                    + min(2 * len(batch) + READ_AHEAD_FRAMES, source_frames.capacity // 3),
                    len(indices),
                )
                for index in indices[max(requested_count, computed_count) : stop]:
                    # A read error is raised again when the frame is computed.
                    read_pool.submit(source_frames.__getitem__, index)
                requested_count = stop
            for frame in batch:
                yield frame
                report_progress("Saving", yielded_count := yielded_count + 1, len(indices))

    try:
        yield iter_frames()
    finally:
        for pool in (read_pool, compute_pool):
            pool.shutdown(cancel_futures=True)
