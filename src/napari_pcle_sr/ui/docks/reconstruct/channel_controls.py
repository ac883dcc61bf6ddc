"""The controls that select a stack's axes, Z plane and series, and the channel on display."""

from collections.abc import Callable
from typing import Any

from magicgui.widgets import LineEdit
from qtpy.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QVBoxLayout,
    QWidget,
)

from napari_pcle_sr.core.channels import Channels
from napari_pcle_sr.io.load_options import LoadOptions
from napari_pcle_sr.ui.state.session import ReconstructionSession
from napari_pcle_sr.ui.viewer.view_controller import ViewController
from napari_pcle_sr.ui.widgets.controls import ParameterForm, create_int_box

MAX_INDEX = 99_999


class ChannelSelector(QComboBox):
    """Shows the composite or one channel in every pane. Hidden for grey and RGB recordings."""

    def __init__(self, session: ReconstructionSession, view_controller: ViewController) -> None:
        super().__init__()
        self._session, self._manager = session, view_controller.layer_manager
        self._channels: Channels | None = None
        self.setToolTip("With one channel, the layers hold its values. Exports keep all channels.")
        self.activated.connect(lambda row: self._select_channel(row - 1 if row else None))
        session.changed.connect(self._update_items)
        self._update_items()

    def _select_channel(self, index: int | None) -> None:
        self._manager.select_channel(index)
        self._session.changed.emit()

    def _update_items(self) -> None:
        recording = self._session.recording
        if (channels := recording.channels if recording else None) != self._channels:
            self._channels = channels
            self.clear()
            self.addItems(["All channels", *(channel.name for channel in channels or ())])
        index = self._manager.channel_index
        self.setCurrentIndex(0 if index is None else index + 1)
        self.setVisible(channels is not None)


class StackDialog(QDialog):
    """Edits `axes`, `plane` and `series`, and passes them to `on_accepted` as keywords."""

    def __init__(
        self, parent: QWidget, options: LoadOptions, on_accepted: Callable[..., object]
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Axes, plane and series")
        descriptions = {name: field.description for name, field in LoadOptions.model_fields.items()}
        form = ParameterForm(
            LineEdit(
                value=options.axes or "", name="axes", label="Axes", tooltip=descriptions["axes"]
            ),
            *(
                create_int_box(
                    name,
                    label,
                    descriptions[name] or "",
                    -1 if value is None else value,
                    -1,
                    MAX_INDEX,
                    "The only one",
                )
                for name, label, value in (
                    ("plane", "Z plane", options.plane),
                    ("series", "Series", options.series),
                )
            ),
        )
        self.fields = form.fields
        self.fields["axes"].native.setPlaceholderText("As recorded, or such as TCYX")
        standard = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(standard.Ok | standard.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        layout = QVBoxLayout(self)
        layout.addWidget(form)
        layout.addWidget(buttons)
        self.accepted.connect(lambda: on_accepted(**self._get_values()))
        self.finished.connect(self.deleteLater)

    def _get_values(self) -> dict[str, Any]:
        values = {name: field.value for name, field in self.fields.items()}
        return {name: None if value in ("", -1) else value for name, value in values.items()}
