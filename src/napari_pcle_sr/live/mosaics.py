"""The mosaics of a live session, which are redacted as they grow."""

from dataclasses import replace
from threading import Lock

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.redaction import RedactionOptions, compute_visible_mask
from napari_pcle_sr.live.processor import LiveResult
from napari_pcle_sr.live.redaction import compute_mosaic_mask, has_frame_text
from napari_pcle_sr.methods.streaming import HISTORY_FRAMES
from napari_pcle_sr.mosaicking.builder import MosaicBuilder
from napari_pcle_sr.mosaicking.canvas import Mosaic
from napari_pcle_sr.mosaicking.save import NO_MOSAIC_MESSAGE

MAX_KEPT_COUNT, MAX_KEPT_BYTES = 20, 2**27  # of finished mosaics; the smallest are discarded
PREVIEW_SIZE_PX = 800


class LiveMosaics:
    """The growing mosaic, and the finished ones that can still be saved. Thread-safe.

    Fixed text is masked. Text that appears later finishes the mosaic, and stitching resumes once
    it has gone from the frames that fusion uses, or has become fixed text.
    """

    def __init__(self, redaction: RedactionOptions) -> None:
        self.redaction, self._lock = redaction, Lock()
        self._builder: MosaicBuilder | None = None
        self._finished_mosaics: list[Mosaic] = []
        self._index = self._first_index = self._resume_index = -1  # of results
        self._recording: Recording | None = None  # the builder's geometry
        self._mask = np.ones((0, 0), bool)

    def add_result(self, result: LiveResult) -> None:
        """Stitch a result. Call `finish_mosaic` first if its bundle or its shape has changed."""
        with self._lock:
            self._index += 1
            if self._recording and self._recording.mask is not result.recording.mask:
                self._close_builder()
            if self._index < self._resume_index:
                return
            if (builder := self._update_builder(result.recording)) is None:
                self._resume_index = self._index + HISTORY_FRAMES
                return
            is_mosaic = builder.frame_count > 1
            if not builder.add_frame(result.image) and is_mosaic:
                self._keep_mosaic(builder.previous_mosaic)

    def render_preview(self) -> Array | None:
        """Return the growing mosaic, subsampled to `PREVIEW_SIZE_PX`."""
        with self._lock:
            builder = self._builder
            return (
                builder.render_image(PREVIEW_SIZE_PX) if builder and builder.frame_count else None
            )

    def finish_mosaic(self) -> None:
        """Keep the growing mosaic, and start another with the next result."""
        with self._lock:
            self._close_builder()
            self._resume_index = -1

    def set_redaction(self, redaction: RedactionOptions) -> None:
        """Change what is redacted. If it differs, every mosaic is discarded."""
        with self._lock:
            if redaction != self.redaction:
                self.redaction, self._builder, self._finished_mosaics = redaction, None, []

    def list_mosaics(self) -> list[Mosaic]:
        """Return the mosaics of two or more frames, oldest first, or raise `InputError`."""
        with self._lock:
            current = self._render_current()
            mosaics = self._finished_mosaics + ([self._add_context(current)] if current else [])
        if not mosaics:
            raise InputError(NO_MOSAIC_MESSAGE)
        return mosaics

    def _update_builder(self, recording: Recording) -> MosaicBuilder | None:
        """Return a builder whose mask excludes all text in `recording`; None if there is none."""
        # Fixed text is detected better in moving tissue than in the first frame alone.
        is_check_due = self._builder and self._index == self._first_index + HISTORY_FRAMES
        if is_check_due and (self._mask & ~compute_visible_mask(recording, self.redaction)).any():
            mosaics, self._builder = self._finished_mosaics, None
            mosaics[:] = [mosaic for mosaic in mosaics if mosaic.frames[0] < self._first_index]
        indices = range(len(recording))[-1 if self._builder else 0 :]
        if self._builder is None:
            self._mask = compute_mosaic_mask(recording, self.redaction)
        if not self._mask.any() or any(
            has_frame_text(recording, index, self._mask, self.redaction) for index in indices
        ):
            self._close_builder()
        elif self._builder is None:
            self._builder = MosaicBuilder(self._mask)
            self._recording, self._first_index = recording, self._index
        return self._builder

    def _close_builder(self) -> None:
        self._keep_mosaic(self._render_current())
        self._builder = None

    def _render_current(self) -> Mosaic | None:
        builder = self._builder
        return builder.render_mosaic() if builder and builder.frame_count > 1 else None

    def _add_context(self, mosaic: Mosaic) -> Mosaic:
        """Add the metadata, and count frames across builders so that file names are unique."""
        assert self._recording
        return replace(
            mosaic,
            frames=mosaic.frames + self._first_index,
            pixel_size=self._recording.grid_pixel_size,
            channels=self._recording.channels,
        )

    def _keep_mosaic(self, mosaic: Mosaic | None) -> None:
        mosaics = self._finished_mosaics
        mosaics += [self._add_context(mosaic)] if mosaic else []
        while len(mosaics) > MAX_KEPT_COUNT or (
            len(mosaics) > 1 and sum(map(_count_bytes, mosaics)) > MAX_KEPT_BYTES
        ):
            mosaics.remove(min(mosaics, key=_count_bytes))


def _count_bytes(mosaic: Mosaic) -> int:
    return mosaic.image.nbytes + mosaic.seen_by.nbytes
