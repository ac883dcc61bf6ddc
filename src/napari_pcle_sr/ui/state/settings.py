"""The sources that a dock opens, and the options that the user has set for one."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from napari_pcle_sr.core.frames import Frames
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.io.load_options import LoadOptions
from napari_pcle_sr.io.sequences import open_frames
from napari_pcle_sr.ui.state.layer_transform import LayerTransform

OPTION_NAMES = frozenset(option.name for option in fields(Options))
LAYER_OPTION_NAMES = ("reference", "flat", "dark")  # the load options that a layer can supply


@dataclass(eq=False)
class LayerFrames:
    """A layer's data, with the world transform of its time and image axes.

    `frames` has shape (t, h, w[, c]), or that of the layer if it has more axes or Z or C labels.
    """

    frames: Frames  # replaced when the layer changes
    name: str
    transform: LayerTransform = field(default_factory=LayerTransform)
    colormap: Any = None  # napari's, unless the layer is RGB
    pixel_size: float | None = None  # µm, if the units are lengths
    frame_interval: float | None = None  # seconds, if an axis has a unit of time
    axes: str | None = None  # of `frames`, if the layer's labels give them


FrameInput = Path | LayerFrames
RecordingSource = FrameInput | Recording | list[Path]


def load_frames(source: FrameInput) -> Frames:
    """Return the lazy frames, shape (t, h, w[, c]), of a file or a layer."""
    return open_frames(source) if isinstance(source, Path) else source.frames


def get_source_name(source: RecordingSource) -> str:
    """Return the name to show for `source` in the dock."""
    return f"{len(source)} files" if isinstance(source, list) else source.name


@dataclass(frozen=True, eq=False)
class DockSettings:
    """The options objects of one recording, with their fields addressable by name.

    Attributes
    ----------
    load_options : LoadOptions
    options : Options
    self_test : bool
        See `Comparison`.
    layers : dict of str to LayerFrames
        The layers that supply load options, by option name. `load_options` holds their frames.
    """

    load_options: LoadOptions = field(default_factory=LoadOptions)
    options: Options = field(default_factory=Options)
    self_test: bool = False
    layers: dict[str, LayerFrames] = field(default_factory=dict)

    def get_value(self, name: str) -> Any:
        """Return `self_test`, the layer of an option, or a field of `Options` or `LoadOptions`."""
        if name == "self_test":
            return self.self_test
        if name in self.layers:
            return self.layers[name]
        return getattr(self.options if name in OPTION_NAMES else self.load_options, name)

    def with_values(self, **values: Any) -> DockSettings:
        """Return a validated copy with these values, named as for `get_value`.

        Raises
        ------
        InputError
            If a name is unknown or a value is invalid.
        """
        self_test = values.pop("self_test", self.self_test)
        new_layers = {name: each for name, each in values.items() if isinstance(each, LayerFrames)}
        layers = {name: each for name, each in self.layers.items() if name not in values}
        values |= {name: layer.frames for name, layer in new_layers.items()}
        if "kind" in values:  # another modality has other methods
            values.setdefault("parameters", {})
        option_values = {name: values.pop(name) for name in OPTION_NAMES & values.keys()}
        load_options = LoadOptions(**dict(self.load_options) | values)
        options = replace(self.options, **option_values)
        return DockSettings(load_options, options, self_test, layers | new_layers)
