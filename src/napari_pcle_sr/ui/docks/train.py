"""The Train dock: trains a learned method on the user's images and probe."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from magicgui.widgets import CheckBox
from napari import Viewer

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.methods.registry import METHODS
from napari_pcle_sr.training.process import train_in_subprocess
from napari_pcle_sr.training.recipe import (
    CHECKPOINT_SUFFIX,
    MAX_SCALE,
    MIN_SCALE,
    LossPoint,
    Recipe,
)
from napari_pcle_sr.ui.docks.base import BaseDock
from napari_pcle_sr.ui.docks.lookup import show_reconstruct_dock
from napari_pcle_sr.ui.state.tasks import BackgroundTask
from napari_pcle_sr.ui.widgets.controls import (
    ParameterForm,
    SourcePicker,
    ask_for_file,
    ask_for_output_path,
    create_advanced_section,
    create_button,
    create_combo_box,
    create_float_box,
    create_int_box,
    create_label,
    create_row,
)
from napari_pcle_sr.ui.widgets.line_plot import LinePlot
from napari_pcle_sr.weights import read_weights, weights_path

INSTRUCTIONS = (
    "Drop high-resolution images of your tissue type here, or a folder of them. "
    "The method is trained to reconstruct them from simulated recordings."
)
WEIGHTS_SUFFIX = ".safetensors"


class _TrainingRequest(NamedTuple):
    recipe: Recipe
    output_path: Path
    overwrite: bool


class TrainDock(BaseDock):
    """Controls for a `Recipe`, and the loss curves of its run in a subprocess."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self._executor = self.tasks.create_executor()
        self._unfinished_request: _TrainingRequest | None = None
        self.trained_weights_path: Path | None = None
        self.loss_curves: dict[str, dict[int, float]] = {}

        self.image_picker = SourcePicker(
            "Choose", "Training images, stacks, or a folder of images.", folders=True
        )
        self.layout_picker = SourcePicker(
            "Any probe", "Your probe's fibre positions or calibration."
        )
        self.weights_picker = SourcePicker("Pretrained", "The weights to fine-tune.")
        self._main_form, advanced_form = self._create_main_form(), _create_advanced_form()
        self.fields = self._main_form.fields | advanced_form.fields
        self._select_method(Recipe.kind, Recipe.method)
        for name in ("method", "fine_tune"):
            self.fields[name].changed.connect(self._update_rows)

        self.train_button = create_button(
            "Train…", "Choose a file for the weights, and start training.", self._start_new_run
        )
        self.resume_button = create_button(
            "Resume…", "Continue an interrupted run from its checkpoint.", self._resume_run
        )
        self.use_button = create_button(
            "Use in Reconstruct", "Reconstruct with the trained weights.", self._use_weights
        )
        self.plot = LinePlot("Training and validation loss by step. Lower is better.", 160)
        self._start_buttons = create_row(self.train_button, self.resume_button)
        self.add_widgets(
            create_label(INSTRUCTIONS),
            self._main_form,
            create_advanced_section(advanced_form),
            self._start_buttons,
            self.plot,
            self.use_button,
        )
        self.tasks.changed.connect(self._update_buttons)
        self._update_buttons()

    def handle_drop(self, paths: list[Path]) -> None:
        """Resume a checkpoint, or select the initial weights or the training images."""
        if paths[0].suffix == CHECKPOINT_SUFFIX:
            self._resume_checkpoint(paths[0])
        elif paths[0].suffix == WEIGHTS_SUFFIX:
            self.weights_picker.select_value(paths[0])
        else:
            label = paths[0].name if len(paths) == 1 else f"{len(paths)} items"
            self.image_picker.set_value(paths, label)

    def _create_main_form(self) -> ParameterForm:
        methods = {
            f"{method.name} ({method.kind.phrase})": method for method in METHODS if method.learned
        }
        return ParameterForm(
            create_combo_box("method", "Method", "The method to train.", methods),
            ("Images", self.image_picker),
            ("Probe", self.layout_picker),
            CheckBox(
                name="fine_tune",
                text="Fine-tune",
                value=True,
                tooltip="Start from trained weights, which needs far fewer steps.",
            ),
            ("Initial weights", self.weights_picker),
            create_int_box("steps", "Steps", "Number of training steps.", Recipe.steps, 1, 10**7),
            create_int_box(
                "seed", "Seed", "The same random seed reproduces a run.", Recipe.seed, 0, 2**31 - 1
            ),
        )

    def _select_method(self, kind: object, name: object) -> None:
        for method in self.fields["method"].choices:
            if (method.kind, method.name) == (kind, name):
                self.fields["method"].value = method

    def _build_recipe(self, optimiser: str | None = None) -> Recipe:
        """Validate the controls' values as a `Recipe`."""
        if not self.image_picker.value:
            raise InputError("Choose the images to train on first.")
        values = {name: field.value for name, field in self.fields.items()}
        method, fine_tune = values.pop("method"), values.pop("fine_tune")
        values |= {"rate": values["rate"] or None, "optimiser": optimiser}
        if fine_tune and not method.dictionary:
            values["start"] = weights_path(method.key, self.weights_picker.value)
        return Recipe(
            method.kind, method.name, self.image_picker.value, self.layout_picker.value, **values
        )

    def _start_new_run(self) -> None:
        with self.tasks.catch_input_errors():
            recipe = self._build_recipe()
            ask_for_output_path(
                self,
                f"my-{recipe.method}",
                {WEIGHTS_SUFFIX: "Weights"},
                partial(self._submit_run, recipe),
            )

    def _resume_run(self) -> None:
        if self._unfinished_request:
            self._submit_run(*self._unfinished_request)
        else:
            name_filter = f"Checkpoint (*{CHECKPOINT_SUFFIX})"
            ask_for_file(self, "Choose a checkpoint", self._resume_checkpoint, name_filter)

    def _resume_checkpoint(self, checkpoint_path: Path) -> None:
        """Load the stored settings into the controls, and resume. Paths are not stored."""
        with self.tasks.catch_input_errors():
            metadata = Recipe().to_metadata() | read_weights(checkpoint_path).recipe
            self._select_method(metadata["kind"], metadata["method"])
            self.fields["fine_tune"].value = bool(metadata["start"])
            for name in self.fields.keys() & metadata.keys() - {"method"}:
                self.fields[name].value = metadata[name] or 0
            recipe = self._build_recipe(metadata["optimiser"])
            self._submit_run(recipe, checkpoint_path.with_suffix(""), overwrite=False)

    def _submit_run(self, recipe: Recipe, output_path: Path, overwrite: bool) -> None:
        def run_training(task: BackgroundTask) -> Path:
            on_point = partial(task.send_to_gui, partial(self._plot_loss, recipe.steps))
            return train_in_subprocess(recipe, output_path, on_point, overwrite=overwrite)

        if self._executor.task:
            self.tasks.show_error("Training is in progress; wait for it to finish, or cancel it.")
            return
        self._unfinished_request = _TrainingRequest(recipe, output_path, overwrite)
        self.loss_curves = {"training": {}, "validation": {}}
        self.plot.set_series(self.loss_curves, recipe.steps)
        self.tasks.show_message("")
        self._executor.submit("Preparing", run_training, self._on_finished, self._on_failed)

    def _plot_loss(self, step_count: int, point: LossPoint) -> None:
        self.loss_curves["training"][point.step] = point.loss
        self.loss_curves["validation"][point.step] = point.validation
        self.plot.set_series(self.loss_curves, step_count)

    def _on_finished(self, output_path: Path) -> None:
        self._unfinished_request, self.trained_weights_path = None, output_path
        self.tasks.show_message(f"Saved {output_path.name}.")

    def _on_failed(self, message: str) -> None:
        self._unfinished_request = None
        self.tasks.show_error(message)

    def _use_weights(self) -> None:
        session = show_reconstruct_dock(self.viewer).session
        session.update_settings(weights=self.trained_weights_path)

    def _update_rows(self) -> None:
        is_network, fine_tune = not self.fields["method"].value.dictionary, self.fields["fine_tune"]
        self._main_form.show_row(fine_tune, is_network)
        self._main_form.show_row(self.weights_picker, is_network and fine_tune.value)

    def _update_buttons(self) -> None:
        self._start_buttons.setEnabled(self._executor.task is None)
        self.resume_button.setText("Resume" if self._unfinished_request else "Resume…")
        self.use_button.setEnabled(self.trained_weights_path is not None)


def _create_advanced_form() -> ParameterForm:
    population_tooltip = "Number of networks in population-based training."
    scale_tooltip = "The upscaling factor of capsule dictionaries."
    return ParameterForm(
        create_int_box("batch", "Batch size", "Examples per step.", Recipe.batch, 1, 4096),
        create_float_box("rate", "Learning rate", "The optimiser's peak rate.", 0, "Default", 7),
        create_int_box("members", "Population", population_tooltip, Recipe.members, 1, 64),
        create_int_box("scale", "Scale", scale_tooltip, Recipe.scale, MIN_SCALE, MAX_SCALE),
    )
