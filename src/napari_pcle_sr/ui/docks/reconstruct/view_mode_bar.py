"""The buttons and shortcuts that choose how images are compared."""

from collections.abc import Callable
from functools import partial

from qtpy.QtWidgets import QComboBox, QVBoxLayout, QWidget

from napari_pcle_sr.ui.state.session import ReconstructionSession
from napari_pcle_sr.ui.state.view_state import ViewMode
from napari_pcle_sr.ui.viewer.view_controller import ViewController
from napari_pcle_sr.ui.widgets.controls import create_button, create_row

SHORTCUTS_AND_TOOLTIPS = {
    ViewMode.GRID: ("G", "Each image in its own pane."),
    ViewMode.WIPE: ("W", "Two images overlaid. Drag the line between them."),
    ViewMode.FLICKER: ("F", "Two images overlaid. Each press swaps them."),
    ViewMode.DIFFERENCE: ("D", "Orange where the second image is brighter, blue where darker."),
}


class ViewModeBar(QWidget):
    """A button for each view mode, the choice of the image pair, and the region button."""

    def __init__(self, session: ReconstructionSession, view_controller: ViewController) -> None:
        super().__init__()
        self._view, self._region_selector = session.view, view_controller.region_selector
        self.shortcuts: dict[str, Callable[[], object]] = {"R": view_controller.toggle_region}
        self.buttons = {}
        for mode, (key, tooltip) in SHORTCUTS_AND_TOOLTIPS.items():
            self.shortcuts[key] = callback = (
                view_controller.toggle_flicker
                if mode is ViewMode.FLICKER
                else partial(self._view.set_mode, mode)
            )
            self.buttons[mode] = create_button(mode.value, f"{tooltip} Key: {key}", callback)
        self.region_button = create_button(
            "Score a region",
            "Drag a box over an image to score only that region. Press again to clear it. Key: R",
            view_controller.toggle_region,
        )
        for button in (*self.buttons.values(), self.region_button):
            button.setCheckable(True)
            button.clicked.connect(self._update_controls)
        self.pair_combo_boxes = QComboBox(), QComboBox()
        for combo_box in self.pair_combo_boxes:
            combo_box.setToolTip("The two images for Wipe, Flicker and Difference.")
            combo_box.setMinimumWidth(60)
            combo_box.activated.connect(self._on_pair_selected)

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(create_row(*self.buttons.values()))
        layout.addWidget(create_row(*self.pair_combo_boxes, self.region_button))
        session.changed.connect(self._update_controls)
        self._region_selector.changed.connect(self._update_controls)

    def _on_pair_selected(self) -> None:
        """Set the pair. Selecting the other combo box's image swaps the two."""
        first, second = (combo_box.currentText() for combo_box in self.pair_combo_boxes)
        if pair := self._view.pair:
            self._view.set_mode(self._view.mode, pair[::-1] if first == second else (first, second))

    def _update_controls(self) -> None:
        view, pair = self._view, self._view.pair
        for mode, button in self.buttons.items():
            button.setChecked(mode is (view.mode if pair else ViewMode.GRID))
            button.setEnabled(pair is not None)
        for combo_box, label in zip(self.pair_combo_boxes, pair or ("", ""), strict=True):
            combo_box.clear()
            combo_box.addItems(view.labels)
            combo_box.setCurrentText(label)
            combo_box.setEnabled(pair is not None and view.mode is not ViewMode.GRID)
        self.region_button.setChecked(self._region_selector.is_active or view.region is not None)
        self.region_button.setVisible(bool(view.comparison and view.comparison.score_names))
