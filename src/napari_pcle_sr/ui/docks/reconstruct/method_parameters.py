"""Controls for the selected methods' own parameters, built from their pydantic models."""

from enum import Enum
from functools import partial
from typing import Any, Literal, get_args, get_origin

from magicgui.widgets import CheckBox, LineEdit
from pydantic.fields import FieldInfo
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_pcle_sr.methods.registry import Method
from napari_pcle_sr.ui.state.session import ReconstructionSession
from napari_pcle_sr.ui.widgets.controls import ParameterForm, create_combo_box


class MethodParameters(QWidget):
    """One control per parameter of each selected method.

    Numbers and strings are typed as text, which the method's model parses and validates, as it
    does on the command line. An empty text selects the default.

    Attributes
    ----------
    fields : dict of str to magicgui widget
        By "METHOD.NAME", the key in `Options.parameters`.
    """

    def __init__(self, session: ReconstructionSession) -> None:
        super().__init__()
        self._session = session
        self.fields: dict[str, Any] = {}
        self._defaults: dict[str, Any] = {}
        self._methods: list[Method] = []
        self._form = ParameterForm()
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.addWidget(self._form)
        session.changed.connect(self._update_controls)

    def _update_controls(self) -> None:
        view = self._session.view
        methods = [
            method
            for method in view.available_methods
            if method.parameters and method.name in view.methods
        ]
        if methods != self._methods:
            self._rebuild_form(methods)
        values = self._defaults | dict(self._session.loader.settings.options.parameters)
        for key, control in self.fields.items():
            with control.changed.blocked():
                control.value = values[key]
        self.setVisible(bool(self.fields))

    def _rebuild_form(self, methods: list[Method]) -> None:
        self._methods = methods
        controls = [
            _create_control(method.name, name, field)
            for method in methods
            if method.parameters
            for name, field in method.parameters.model_fields.items()
        ]
        old_form, self._form = self._form, ParameterForm(*controls)
        self._layout.replaceWidget(old_form, self._form)
        old_form.hide()
        old_form.deleteLater()
        self.fields = self._form.fields
        self._defaults = {key: control.value for key, control in self.fields.items()}
        for key, control in self.fields.items():
            signal = (
                control.native.editingFinished if isinstance(control, LineEdit) else control.changed
            )
            signal.connect(partial(self._apply_value, key))

    def _apply_value(self, key: str, *_: object) -> None:
        if key not in self.fields:  # a removed control lost the focus
            return
        current = dict(self._session.loader.settings.options.parameters)
        parameters = {name: value for name, value in current.items() if name != key}
        if (value := self.fields[key].value) != self._defaults[key]:
            parameters[key] = value
        if parameters != current:
            self._session.update_settings(parameters=parameters)


def _create_control(method: str, name: str, field: FieldInfo) -> Any:
    key, label = f"{method}.{name}", f"{method}: {field.title or name.replace('_', ' ')}"
    tooltip = field.description or f"A parameter of {method}."
    default, annotation = field.get_default(call_default_factory=True), field.annotation
    if annotation is bool:
        return CheckBox(name=key, text=label, tooltip=tooltip, value=default)
    if get_origin(annotation) is Literal:
        choices = {str(choice): choice for choice in get_args(annotation)}
    elif isinstance(annotation, type) and issubclass(annotation, Enum):
        choices = {str(choice.value): choice for choice in annotation}
    else:
        line_edit = LineEdit(name=key, label=label, tooltip=tooltip)
        line_edit.native.setPlaceholderText(str(default))
        return line_edit
    combo_box = create_combo_box(key, label, tooltip, choices)
    combo_box.value = default
    return combo_box
