"""The mosaic that a review shows in place of its frames."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

from psygnal import Signal

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.data.redaction import RedactionOptions
from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.findings import (
    Finding,
    ImageExtent,
    create_mosaic_finding,
    get_mosaic_extent,
    stitch_finding_mosaic,
)
from napari_pcle_sr.mosaicking.save import NO_MOSAIC_MESSAGE
from napari_pcle_sr.review.display import render_display_image
from napari_pcle_sr.ui.state.review.player import Player
from napari_pcle_sr.ui.state.tasks import BackgroundTask, TaskManager

if TYPE_CHECKING:
    from napari_pcle_sr.mosaicking.stitching import Mosaic

DEFAULT_RADIUS_FRAMES = 36  # stitched on each side of the playhead, without a selection
MAX_CACHED_MOSAICS = 4


class DisplayedMosaic(NamedTuple):
    finding: Finding  # blank: it identifies the mosaic
    image: Array  # (h, w[, 3]) uint8
    extent: ImageExtent


class MosaicState:
    """Stitches mosaics in the background. Moving the playhead returns to the frames.

    They are stitched from the redacted recording, as exports are, so that both are the same.

    Attributes
    ----------
    mosaic : DisplayedMosaic or None
    """

    changed = Signal()

    def __init__(self, tasks: TaskManager, player: Player) -> None:
        self._tasks, self._player, self._executor = tasks, player, tasks.create_executor()
        self._position = 0
        self.mosaic: DisplayedMosaic | None = None
        self.set_comparison(None, RedactionOptions())
        player.changed.connect(self._hide_if_moved)

    def set_comparison(self, comparison: Comparison | None, redaction: RedactionOptions) -> None:
        """Stitch from this comparison's last method, and discard the mosaics so far."""
        # Cached, as a redacted recording measures its text and its fixed pattern again.
        self._get_comparison = cache(partial(comparison.redact, redaction)) if comparison else None
        self._cache: list[DisplayedMosaic] = []
        self.hide_mosaic()

    def hide_mosaic(self) -> None:
        """Return to the frames, and cancel any stitching."""
        self._executor.cancel()
        self.mosaic = None
        self.changed.emit()

    def show_nearest_mosaic(self) -> None:
        """Show the mosaic at the playhead, of the selection or else of the nearby frames."""
        player, position = self._player, self._player.position
        nearby = slice(max(position - DEFAULT_RADIUS_FRAMES, 0), position + DEFAULT_RADIUS_FRAMES)
        frame_range = player.selection or range(player.frame_count)[nearby]

        def is_match(finding: Finding) -> bool:
            return not player.selection and finding.key[0] <= position <= finding.key[1]

        self._show_mosaic(is_match, partial(_stitch_nearest_mosaic, frame_range, position))

    def show_finding(self, finding: Finding) -> None:
        """Show the mosaic that `finding` is on."""
        blank = Finding(frame=finding.frame, mosaic_last_frame=finding.mosaic_last_frame)
        self._show_mosaic(blank.__eq__, partial(stitch_finding_mosaic, finding=finding), blank)

    def _show_mosaic(
        self,
        is_match: Callable[[Finding], bool],
        stitch_mosaic: Callable[[Comparison], Mosaic],
        finding: Finding | None = None,
    ) -> None:
        get_comparison = self._get_comparison
        assert get_comparison
        self._player.set_playing(False)
        self._position = self._player.position

        def render_mosaic(task: BackgroundTask) -> DisplayedMosaic:
            mosaic = stitch_mosaic(comparison := get_comparison())
            return DisplayedMosaic(
                finding or create_mosaic_finding(mosaic),
                render_display_image(comparison, mosaic.image),
                get_mosaic_extent(comparison, mosaic),
            )

        if cached := next((mosaic for mosaic in self._cache if is_match(mosaic.finding)), None):
            self._executor.cancel()
            self._set_mosaic(cached)
        else:
            self._tasks.show_message("")
            self._executor.submit("Stitching", render_mosaic, self._set_mosaic)

    def _set_mosaic(self, mosaic: DisplayedMosaic) -> None:
        others = [other for other in self._cache if other.finding != mosaic.finding]
        self._cache, self.mosaic = [mosaic, *others][:MAX_CACHED_MOSAICS], mosaic
        self.changed.emit()

    def _hide_if_moved(self) -> None:
        has_moved = self._player.is_playing or self._player.position != self._position
        if has_moved and (self.mosaic or self._executor.task):
            self.hide_mosaic()


def _stitch_nearest_mosaic(frame_range: range, position: int, comparison: Comparison) -> Mosaic:
    """Stitch `frame_range` as far as `position`, and return the mosaic that is closest to it."""
    from napari_pcle_sr.mosaicking.stitching import iter_mosaics

    method, mosaics = comparison.methods[-1], list["Mosaic"]()
    options = comparison.get_method_options(method)
    for mosaic in iter_mosaics(comparison.recording, frame_range, method, options):
        mosaics = [*mosaics[-1:], mosaic]
        if mosaic.frames[-1] >= position:
            break
    if not mosaics:
        raise InputError(NO_MOSAIC_MESSAGE)
    return min(mosaics, key=lambda mosaic: abs(mosaic.frames - position).min())
