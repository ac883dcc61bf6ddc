"""The settings that most readers do not need."""

from functools import partial
from typing import Any

from qtpy.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QSpinBox, QWidget

from napari_pcle_sr.data.recording import Kind
from napari_pcle_sr.ui.docks.reconstruct.settings_form import DEVICE_CHOICES
from napari_pcle_sr.ui.state.review.session import ReviewSession
from napari_pcle_sr.ui.widgets.controls import create_label


class AdvancedPanel(QWidget):
    """The method, its strength, device and timing, the data type, and the report's title.

    Attributes
    ----------
    panels_checkbox : QCheckBox
        Whether napari's menus and panels are shown, for the caller to connect.
    """

    def __init__(self, session: ReviewSession, title_edit: QLineEdit) -> None:
        super().__init__()
        self._session = session
        self.method_box, self.kind_box, self.device_box = QComboBox(), QComboBox(), QComboBox()
        self.method_box.textActivated.connect(session.select_method)
        for name, box, choices in (
            ("kind", self.kind_box, {kind.label: kind.value for kind in Kind}),
            ("device", self.device_box, DEVICE_CHOICES),
        ):
            for label, value in choices.items():
                box.addItem(label, value)
            box.activated.connect(partial(self._apply_choice, name, box))
        self.kind_box.setMinimumWidth(60)
        self.strength_box = QSpinBox()
        self.strength_box.setRange(0, 100)
        self.strength_box.setSingleStep(10)
        self.strength_box.setSuffix("%")
        self.strength_box.setKeyboardTracking(False)
        self.strength_box.setToolTip("From the original (0%) to the full result (100%).")
        self.timing_label = create_label()
        self.panels_checkbox = QCheckBox("Show napari's panels")
        self.panels_checkbox.setChecked(True)
        layout = QFormLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setVerticalSpacing(4)
        layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for label, widget in (
            ("Method", self.method_box),
            ("Strength", self.strength_box),
            ("Device", self.device_box),
            ("Time", self.timing_label),
            ("Data", self.kind_box),
            ("Title", title_edit),
        ):
            layout.addRow(label, widget)
        title_edit.setPlaceholderText("Of the report")
        layout.addRow(self.panels_checkbox)
        self._update_controls()
        self.strength_box.valueChanged.connect(self._apply_strength)
        session.changed.connect(self._update_controls)
        session.player.changed.connect(self._update_timing)

    def _apply_choice(self, name: str, box: QComboBox, _: Any = None) -> None:
        self._session.update_settings(**{name: box.currentData() or None})

    def _apply_strength(self, percent: int) -> None:
        self._session.update_settings(strength=percent / 100)

    def _update_controls(self) -> None:
        comparison, options = self._session.comparison, self._session.loader.settings.options
        self.method_box.clear()
        self.method_box.addItems(self._session.list_methods())
        self.method_box.setCurrentText(comparison.methods[-1] if comparison else "")
        kind = comparison.recording.kind.value if comparison else ""
        self.kind_box.setCurrentIndex(self.kind_box.findData(kind))
        self.device_box.setCurrentIndex(self.device_box.findData(options.device or ""))
        self.strength_box.blockSignals(True)
        self.strength_box.setValue(round(100 * options.strength))
        self.strength_box.blockSignals(False)
        for widget in (self.method_box, self.strength_box, self.device_box):
            widget.setEnabled(comparison is not None)

    def _update_timing(self) -> None:
        seconds = self._session.player.compute_enhancement_seconds()
        self.timing_label.setText("" if seconds is None else f"{1000 * seconds:.0f} ms a frame")
