"""Small controls that the docks share."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox, FloatSpinBox, SpinBox, Widget
from napari import Viewer
from napari.layers import Image
from psygnal import Signal
from qtpy.QtCore import Qt
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import (
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)


def create_label(text: str = "") -> QLabel:
    """Create a word-wrapped label. It is plain text, because it may contain a file name."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setMinimumWidth(1)
    return label


def create_button(
    label: str, tooltip: str, callback: Callable[[], object] | None = None
) -> QPushButton:
    """Create a button that calls `callback` with no arguments."""
    button = QPushButton(label)
    button.setToolTip(tooltip)
    if callback:
        button.clicked.connect(lambda: callback())
    return button


def create_row(*widgets: QWidget) -> QWidget:
    """Create a container that lays out `widgets` horizontally."""
    return _create_container(QHBoxLayout(), widgets)


def create_column(*widgets: QWidget) -> QWidget:
    """Create a container that lays out `widgets` vertically."""
    return _create_container(QVBoxLayout(), widgets)


def _create_container(layout: QLayout, widgets: tuple[QWidget, ...]) -> QWidget:
    container = QWidget()
    container.setLayout(layout)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return container


def add_menu_item(
    menu: QMenu, label: str, callback: Callable[[], object], tooltip: str = ""
) -> None:
    """Append an action with the literal text `label`, which calls `callback`."""
    action = menu.addAction(label.replace("&", "&&"))
    assert action is not None
    action.setToolTip(tooltip or label)
    action.triggered.connect(lambda: callback())


def get_dropped_paths(event: QDropEvent) -> list[Path]:
    """Return the local paths in a drag or drop event."""
    mime_data = event.mimeData()
    urls = mime_data.urls() if mime_data else []
    return [Path(url.toLocalFile()) for url in urls if url.isLocalFile()]


def create_int_box(
    name: str,
    label: str,
    tooltip: str,
    value: int,
    minimum: int,
    maximum: int,
    special_value_text: str = "",
) -> Any:
    """Create an integer spin box, which displays `special_value_text` in place of `minimum`."""
    return _configure_spin_box(
        SpinBox(value=value, name=name, label=label, tooltip=tooltip, min=minimum, max=maximum),
        special_value_text,
    )


def create_float_box(
    name: str,
    label: str,
    tooltip: str,
    value: float,
    special_value_text: str = "",
    decimals: int = 4,
) -> Any:
    """Create a non-negative float spin box, which displays `special_value_text` in place of 0."""
    box = FloatSpinBox(value=value, name=name, label=label, tooltip=tooltip, max=1e6, step=0.01)
    box.native.setDecimals(decimals)
    return _configure_spin_box(box, special_value_text)


def create_combo_box(name: str, label: str, tooltip: str, choices: dict[str, Any]) -> Any:
    """Create a combo box. `choices` maps each item's text to its value."""
    return ComboBox(name=name, label=label, tooltip=tooltip, choices=list(choices.items()))


def _configure_spin_box(box: Any, special_value_text: str) -> Any:
    box.native.setKeyboardTracking(False)  # emit when editing finishes, not on each keystroke
    box.native.setSpecialValueText(special_value_text)
    return box


def ask_for_file(
    parent: QWidget, title: str, on_selected: Callable[[Path], object], name_filter: str = ""
) -> None:
    """Show an open dialog, and call `on_selected(path)` unless it is cancelled."""
    if name := QFileDialog.getOpenFileName(parent, title, "", name_filter)[0]:
        on_selected(Path(name))


def ask_for_output_path(
    parent: QWidget, name: str, formats: dict[str, str], on_selected: Callable[[Path, bool], object]
) -> None:
    """Show a save dialog, and call `on_selected(path, overwrite)` unless it is cancelled.

    Parameters
    ----------
    parent : QWidget
    name : str
        The suggested file name.
    formats : dict
        Maps row allowed suffix to its description. A missing suffix is appended.
    on_selected : callable
        `overwrite` is true only if the dialog confirmed the replacement of that exact file.
    """
    filters = {f"{label} (*{suffix})": suffix for suffix, label in formats.items()}
    file_name, selected_filter = QFileDialog.getSaveFileName(
        parent, "Save", name, ";;".join(filters)
    )
    if file_name and (path := Path(file_name)).suffix.lower() in formats:
        on_selected(path, path.exists())
    elif file_name:
        on_selected(Path(file_name + filters.get(selected_filter, next(iter(formats)))), False)


class SourcePicker(QPushButton):
    """A button that selects a file, a directory or a layer, by its menu or by a drop.

    Parameters
    ----------
    placeholder : str
        The text while nothing is selected.
    tooltip : str
    viewer : napari.Viewer, optional
        If given, the menu lists its image layers.
    folders : bool, default False
        Whether the menu offers a directory dialog.
    """

    chosen = Signal(object)  # a Path, an Image layer, or None

    def __init__(
        self, placeholder: str, tooltip: str, viewer: Viewer | None = None, folders: bool = False
    ) -> None:
        super().__init__(placeholder)
        self._placeholder, self._viewer, self._allows_directories = placeholder, viewer, folders
        self.value: Any = None
        self.name_filter = ""  # of the file dialog
        self.choices = QMenu(self)
        self.choices.aboutToShow.connect(self.fill_menu)
        self.setMenu(self.choices)
        self.setToolTip(tooltip)
        self.setAcceptDrops(True)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setMinimumWidth(90)

    def select_value(self, value: Path | Image | None) -> None:
        """Set the value, and emit `chosen`."""
        self.set_value(value)
        self.chosen.emit(value)

    def set_value(self, value: Any, name: str | None = None) -> None:
        """Set the value without emitting `chosen`. `name` overrides the displayed text."""
        self.value = value
        name = name or (self._placeholder if value is None else getattr(value, "name", "Made here"))
        elided_name = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, 170)
        self.setText((name if value is None else elided_name).replace("&", "&&"))

    def fill_menu(self) -> None:
        """Rebuild the menu from the current layers and value."""
        self.choices.clear()
        add_menu_item(
            self.choices,
            "A file…",
            partial(ask_for_file, self, "Choose a file", self.select_value, self.name_filter),
        )
        if self._allows_directories:
            add_menu_item(self.choices, "A folder…", self._ask_for_directory)
        for layer in self._viewer.layers if self._viewer else ():
            if isinstance(layer, Image):
                add_menu_item(
                    self.choices, f"The layer {layer.name}", partial(self.select_value, layer)
                )
        if self.value is not None:
            add_menu_item(self.choices, "Clear", partial(self.select_value, None))

    def _ask_for_directory(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Choose a folder"):
            self.select_value(Path(name))

    def dragEnterEvent(self, event: QDragEnterEvent | None) -> None:
        if event and len(get_dropped_paths(event)) == 1:
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent | None) -> None:
        if event and (paths := get_dropped_paths(event)):
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()
            self.select_value(paths[0])


class ParameterForm(QWidget):
    """A form of labelled Qt widgets and magicgui widgets. `fields` indexes the latter by name."""

    def __init__(self, *rows: tuple[str, QWidget] | Widget) -> None:
        super().__init__()
        self.fields: dict[str, Any] = {row.name: row for row in rows if isinstance(row, Widget)}
        self._layout = QFormLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setVerticalSpacing(4)
        self._layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for row in rows:
            if isinstance(row, tuple):
                self._layout.addRow(*row)
            else:
                self._layout.addRow("" if hasattr(row, "text") else row.label, row.native)

    def show_row(self, control: QWidget | Widget, visible: bool) -> None:
        """Show or hide the row of `control`, including its label."""
        native = control.native if isinstance(control, Widget) else control
        self._layout.setRowVisible(native, visible)


def create_advanced_toggle(content: QWidget) -> QPushButton:
    """Hide `content`, and create the button that shows it."""
    toggle = create_button("Advanced", "Settings that most recordings do not need.")
    toggle.setCheckable(True)
    toggle.toggled.connect(content.setVisible)
    content.hide()
    return toggle


def create_advanced_section(content: QWidget, *row_widgets: QWidget) -> QWidget:
    """Create a collapsed section for `content`, whose toggle shares a row with `row_widgets`."""
    return create_column(create_row(*row_widgets, create_advanced_toggle(content)), content)
