"""The playback controls below the images."""

from functools import partial

from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QComboBox, QHBoxLayout, QLabel, QMenu, QSlider, QWidget

from napari_pcle_sr.findings import format_time
from napari_pcle_sr.ui.docks.review.pane_view import PaneView
from napari_pcle_sr.ui.docks.review.shortcuts import ShortcutTable
from napari_pcle_sr.ui.docks.review.timeline import Timeline
from napari_pcle_sr.ui.state.review.player import SPEEDS
from napari_pcle_sr.ui.state.review.session import ReviewSession
from napari_pcle_sr.ui.widgets.controls import add_menu_item, create_button

CLOCK_INTERVAL_MS = 4
LARGE_STEP_FRAMES = 10


class TransportBar(QWidget):
    """Play, the timeline, the time, the speed, the loop, the range and the dark-area control."""

    def __init__(self, session: ReviewSession, view: PaneView, keys: ShortcutTable) -> None:
        super().__init__()
        self._player, self._view = (player := session.player), view
        self._clock = QTimer(self)
        self._clock.setTimerType(Qt.TimerType.PreciseTimer)
        self._clock.setInterval(CLOCK_INTERVAL_MS)
        self._clock.timeout.connect(self._advance_clock)

        self.play_button = keys.create_button(
            "Play", "Space", "Play or pause", lambda: player.set_playing(not player.is_playing)
        )
        self.play_button.setFixedWidth(60)
        for key, step, description in (
            ("Right", 1, "Next frame"),
            ("Left", -1, "Previous frame"),
            ("Shift+Right", LARGE_STEP_FRAMES, f"{LARGE_STEP_FRAMES} frames on"),
            ("Shift+Left", -LARGE_STEP_FRAMES, f"{LARGE_STEP_FRAMES} frames back"),
        ):
            keys.add_shortcut(key, description, partial(self._step_frames, step))
        keys.add_shortcut("Home", "First frame", partial(player.seek_frame, 0))
        keys.add_shortcut("End", "Last frame", lambda: player.seek_frame(player.frame_count))
        self.timeline, self.time_label = Timeline(session), QLabel()

        self.speed_box = QComboBox()
        self.speed_box.addItems([f"{speed:g}\N{MULTIPLICATION SIGN}" for speed in SPEEDS])
        self.speed_box.setCurrentIndex(SPEEDS.index(player.speed))
        self.speed_box.setToolTip("Playback speed. Keys: Up and Down")
        self.speed_box.currentIndexChanged.connect(self._set_speed)
        keys.add_shortcut("Up", "Faster", partial(self._step_speed, 1))
        keys.add_shortcut("Down", "Slower", partial(self._step_speed, -1))
        self.loop_button = keys.create_button(
            "Loop", "L", "Repeat the clip or the range", self._update_loop, is_checkable=True
        )

        self.range_button = create_button("Range", "Limit playback, mosaics and videos.")
        self.range_button.setMenu(menu := QMenu(self))
        for key, description, callback in (
            ("I", "Start the range here", partial(self._select_range, is_start=True)),
            ("O", "End the range here", partial(self._select_range, is_start=False)),
            ("X", "Clear the range", partial(player.set_selection, None)),
        ):
            keys.add_shortcut(key, description, callback)
            add_menu_item(menu, f"{description}\t{key}", callback)

        self.shadow_slider = QSlider(Qt.Orientation.Horizontal)
        self.shadow_slider.setRange(0, 100)
        self.shadow_slider.setFixedWidth(80)
        self.shadow_slider.setToolTip("Brighten dark areas, on screen only.")
        self.shadow_slider.valueChanged.connect(self._set_shadow_lift)

        layout = QHBoxLayout(self)
        layout.setContentsMargins(4, 2, 0, 2)
        layout.setSpacing(6)
        for widget in (
            self.play_button,
            self.timeline,
            self.time_label,
            self.speed_box,
            self.loop_button,
            self.range_button,
            QLabel("Dark areas"),
            self.shadow_slider,
        ):
            layout.addWidget(widget)
        player.changed.connect(self._update_controls)
        session.editor.changed.connect(self._update_controls)
        session.changed.connect(self._resize_time_label)
        self._update_controls()

    def _advance_clock(self) -> None:
        if self._view.is_painted:  # Qt merges pending repaints, which would skip a frame
            self._player.advance_clock()

    def _step_frames(self, step: int) -> None:
        self._player.set_playing(False)
        self._player.seek_frame(self._player.position + step)

    def _set_speed(self, index: int) -> None:
        self._player.speed = SPEEDS[index]

    def _step_speed(self, step: int) -> None:
        index = self.speed_box.currentIndex() + step
        self.speed_box.setCurrentIndex(min(max(index, 0), len(SPEEDS) - 1))

    def _update_loop(self) -> None:
        self._player.loops = self.loop_button.isChecked()

    def _select_range(self, is_start: bool) -> None:
        """Move one end of the selection to the playhead. An end that it passes is reset."""
        player, position = self._player, self._player.position
        selection = player.selection or range(player.frame_count)
        if is_start:
            stop = selection.stop if selection.stop > position else player.frame_count
            player.set_selection(range(position, stop))
        elif selection:
            start = selection.start if selection.start <= position else 0
            player.set_selection(range(start, position + 1))

    def _set_shadow_lift(self, percent: int) -> None:
        self._view.shadow_lift = percent / 100
        self._view.update()

    def _format_position(self, index: int) -> str:
        times, last_index = self._player.times, self._player.frame_count - 1
        if times is None:
            return f"Frame {index} / {last_index}" if last_index >= 0 else ""
        now, end = (format_time(times[each] - times[0]) for each in (index, last_index))
        return f"{now} / {end}  Frame {index}"

    def _resize_time_label(self) -> None:
        """Fit the longest text, so that the timeline keeps its width during playback."""
        text = self._format_position(self._player.frame_count - 1)
        self.time_label.setFixedSize(self.time_label.fontMetrics().horizontalAdvance(text) + 12, 24)

    def _update_controls(self) -> None:
        player = self._player
        if player.is_playing != self._clock.isActive():
            (self._clock.start if player.is_playing else self._clock.stop)()
        self.setEnabled(bool(player.frame_count))
        self.play_button.setText("Pause" if player.is_playing else "Play")
        index = player.frame.frame_index if player.frame else player.position
        self.time_label.setText(self._format_position(index))
        self.timeline.update()
