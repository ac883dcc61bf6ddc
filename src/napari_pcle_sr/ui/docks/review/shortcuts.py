"""The Review dock's keys, and buttons that name theirs."""

from collections.abc import Callable
from typing import NamedTuple

from qtpy.QtCore import QKeyCombination, Qt
from qtpy.QtGui import QKeyEvent, QKeySequence
from qtpy.QtWidgets import QPushButton

from napari_pcle_sr.ui.widgets.controls import create_button


class Shortcut(NamedTuple):
    description: str
    callback: Callable[[], object]


class ShortcutTable:
    """Maps keys to actions. Text fields receive their keys first, so typing triggers none."""

    def __init__(self) -> None:
        self.shortcuts: dict[str, Shortcut] = {}

    def add_shortcut(self, key: str, description: str, callback: Callable[[], object]) -> None:
        """Bind `key`, written as for `QKeySequence`."""
        self.shortcuts[QKeySequence(key).toString()] = Shortcut(description, callback)

    def create_button(
        self,
        label: str,
        key: str,
        description: str,
        callback: Callable[[], object],
        is_checkable: bool = False,
    ) -> QPushButton:
        """Create a button that `key` also presses, while the button is enabled."""
        button = create_button(label, f"{description}. Key: {format_key(key)}", callback)
        button.setCheckable(is_checkable)
        self.add_shortcut(key, description, button.click)
        return button

    def find_shortcut(self, event: QKeyEvent) -> Shortcut | None:
        """Return the shortcut of a key event, if it has one."""
        modifiers = event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        combination = QKeyCombination(modifiers, event.keyCombination().key())
        return self.shortcuts.get(QKeySequence(combination).toString())


def format_key(key: str) -> str:
    """Return a key's name on this platform."""
    return QKeySequence(key).toString(QKeySequence.SequenceFormat.NativeText)
