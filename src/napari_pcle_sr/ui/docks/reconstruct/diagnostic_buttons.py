"""The buttons and shortcuts for the disagreement, support and fixed-pattern maps."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.evaluation.derived_maps import (
    DerivedMap,
    create_disagreement_map,
    create_pattern_map,
    create_support_map,
)
from napari_pcle_sr.methods.registry import Method
from napari_pcle_sr.ui.state.session import ReconstructionSession
from napari_pcle_sr.ui.state.view_state import ViewMode, ViewState
from napari_pcle_sr.ui.widgets.controls import create_button


@dataclass(frozen=True)
class DiagnosticMap:
    """A derived map of one method's result, with its button's label and its legend."""

    label: str
    legend: str
    factory: Callable[[Comparison, str], DerivedMap]
    supports_method: Callable[[Method], bool] = lambda method: True

    def select_method(self, view: ViewState) -> str | None:
        """Return the second of the pair if it is supported, else the last selected that is."""
        names = [
            method.name
            for method in view.available_methods
            if method.name in view.methods and self.supports_method(method)
        ]
        if view.pair and view.pair[1] in names:
            return view.pair[1]
        return names[-1] if names else None

    def create_map(self, view: ViewState) -> DerivedMap | None:
        """Return the map for the method that `select_method` gives, if there is one."""
        method = self.select_method(view)
        return self.factory(view.comparison, method) if view.comparison and method else None


DIAGNOSTICS_BY_SHORTCUT = {
    "T": DiagnosticMap(
        "Disagreement",
        "Orange: the result disagrees with the data. Dark: it fits, but fine detail is unchecked.",
        create_disagreement_map,
    ),
    "N": DiagnosticMap(
        "Frames used",
        "Frames that contribute to each pixel: purple is few, yellow is many.",
        create_support_map,
        lambda method: method.has_support_map,
    ),
    "U": DiagnosticMap(
        "Pattern",
        "The probe's fixed pattern, which is divided out: dark is dirt or a dim fibre. "
        "It is uniform where none is removed.",
        create_pattern_map,
        lambda method: method.removes_pattern,
    ),
}


class DiagnosticButtons:
    """One checkable button for each diagnostic map. `buttons` is keyed by shortcut."""

    def __init__(self, session: ReconstructionSession) -> None:
        self._session = session
        self.shortcuts: dict[str, Callable[[], object]] = {}
        self.buttons = {}
        for key, diagnostic in DIAGNOSTICS_BY_SHORTCUT.items():
            self.shortcuts[key] = callback = partial(self._toggle_map, diagnostic)
            tooltip = f"{diagnostic.legend} Key: {key}"
            self.buttons[key] = button = create_button(diagnostic.label, tooltip, callback)
            button.setCheckable(True)
        session.changed.connect(self._update_buttons)

    def _toggle_map(self, diagnostic: DiagnosticMap) -> None:
        view = self._session.view
        if diagnostic.select_method(view):
            enable = not view.has_derived_map(diagnostic.label)
            if enable and view.mode in (ViewMode.WIPE, ViewMode.FLICKER):  # these have no grid
                view.set_mode(ViewMode.GRID)
            view.set_derived_map(diagnostic.label, diagnostic.create_map if enable else None)
            self._session.tasks.show_message(diagnostic.legend if enable else "")

    def _update_buttons(self) -> None:
        view = self._session.view
        for key, diagnostic in DIAGNOSTICS_BY_SHORTCUT.items():
            button = self.buttons[key]
            button.setVisible(any(map(diagnostic.supports_method, view.available_methods)))
            button.setEnabled(diagnostic.select_method(view) is not None)
            button.setChecked(view.has_derived_map(diagnostic.label))
