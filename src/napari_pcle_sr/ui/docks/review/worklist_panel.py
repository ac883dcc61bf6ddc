"""The list of clips, with ticks for those that have been read."""

from qtpy.QtCore import QModelIndex, Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QSizePolicy, QVBoxLayout, QWidget

from napari_pcle_sr.ui.docks.review.shortcuts import ShortcutTable
from napari_pcle_sr.ui.state.review.session import ReviewSession
from napari_pcle_sr.ui.widgets.controls import SourcePicker, create_row

MAX_VISIBLE_ROWS = 5


class WorklistPanel(QWidget):
    """Open, Previous and Next, above the clips. A click opens a clip, or toggles its tick."""

    def __init__(self, session: ReviewSession, keys: ShortcutTable) -> None:
        super().__init__()
        self._session = session
        self.source_picker = SourcePicker("Open", "Open a clip, or a folder of clips.", None, True)
        self.source_picker.setMinimumWidth(70)
        self.source_picker.chosen.connect(self._open_chosen_path)
        self.previous_button = keys.create_button(
            "Previous", "PgUp", "Previous clip", lambda: session.open_entry(session.entry_index - 1)
        )
        self.next_button = keys.create_button(
            "Next", "PgDown", "Tick this clip as read, and open the next", session.open_next_entry
        )
        self.entry_list = QListWidget()
        self.entry_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.entry_list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.entry_list.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.entry_list.setToolTip("A tick means that the clip has been read.")
        self.entry_list.clicked.connect(self._on_clicked)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(create_row(self.source_picker, self.previous_button, self.next_button))
        layout.addWidget(self.entry_list)
        session.worklist_changed.connect(self._update_controls)
        self._update_controls()

    def _open_chosen_path(self) -> None:
        path = self.source_picker.value
        self.source_picker.set_value(None)
        self._session.open_paths([path])

    def _on_clicked(self, index: QModelIndex) -> None:
        session, row = self._session, index.row()
        item = self.entry_list.item(row)
        is_read = item is not None and item.checkState() == Qt.CheckState.Checked
        if is_read != session.entries[row].is_read:
            session.set_entry_read(row, is_read)
        elif row != session.entry_index or not session.comparison:
            session.open_entry(row)

    def _update_controls(self) -> None:
        session, entry_list = self._session, self.entry_list
        entries = session.entries
        while entry_list.count() > len(entries):
            entry_list.takeItem(len(entries))
        for row, entry in enumerate(entries):
            item = entry_list.item(row) or QListWidgetItem(entry_list)
            count_text = f": {entry.finding_count} marked" if entry.finding_count else ""
            item.setText(entry.name + count_text)
            item.setCheckState(Qt.CheckState.Checked if entry.is_read else Qt.CheckState.Unchecked)
        entry_list.setVisible(bool(entries))
        if entries:
            row_count = min(len(entries), MAX_VISIBLE_ROWS)
            entry_list.setFixedHeight(row_count * entry_list.sizeHintForRow(0) + 8)
            entry_list.setCurrentRow(session.entry_index)
        self.previous_button.setEnabled(bool(entries) and session.entry_index > 0)
        self.next_button.setEnabled(bool(entries))
        self.next_button.setText("Done" if session.entry_index == len(entries) - 1 else "Next")
