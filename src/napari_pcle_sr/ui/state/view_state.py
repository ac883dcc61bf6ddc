"""What is displayed of a comparison: methods, view mode, image pair, derived maps and region."""

from collections.abc import Callable, Iterable
from enum import StrEnum

from psygnal import Signal

from napari_pcle_sr.evaluation.comparison import REFERENCE, SOURCE, Comparison, Region
from napari_pcle_sr.evaluation.derived_maps import DerivedMap, create_difference_map
from napari_pcle_sr.methods.registry import Method, list_methods


class ViewMode(StrEnum):
    """How the images are compared. The values are the buttons' labels."""

    GRID = "Side by side"
    WIPE = "Wipe"
    FLICKER = "Flicker"
    DIFFERENCE = "Difference"


type DerivedMapFactory = Callable[[ViewState], DerivedMap | None]


class ViewState:
    """The user's display choices for one comparison.

    Attributes
    ----------
    methods : tuple of str
        The selected methods, in registry order.
    region : tuple of int or None
        The scored rectangle (top, left, bottom, right) on the result grid.
    """

    changed = Signal()
    region_changed = Signal()  # emitted before `changed`

    def __init__(self) -> None:
        self.mode = ViewMode.GRID
        self._derived_map_factories: dict[str, DerivedMapFactory] = {}
        self.comparison: Comparison | None = None
        self.methods: tuple[str, ...] = ()
        self.region: Region | None = None
        self._selected_pair: tuple[str, str] | None = None

    def set_comparison(
        self, comparison: Comparison | None, methods: Iterable[str] = (), is_reload: bool = False
    ) -> None:
        """Display another comparison.

        Parameters
        ----------
        comparison : Comparison or None
            None also removes the derived maps.
        methods : iterable of str
            The methods to select.
        is_reload : bool, default False
            Whether it is the same recording with other settings. If so, the pair is kept, and so
            is the region unless the result shape changed.
        """
        previous, self.comparison = self.comparison, comparison
        if not (is_reload and previous and comparison and previous.shape == comparison.shape):
            self.region = None
        if not is_reload:
            self._selected_pair = None
        if comparison is None:
            self._derived_map_factories.clear()
        self.select_methods(methods)

    @property
    def available_methods(self) -> tuple[Method, ...]:
        """The registered methods for the recording's modality."""
        return list_methods(self.comparison.recording.kind) if self.comparison else ()

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels of the source, the selected methods and the reference, in display order."""
        if not self.comparison:
            return ()
        reference_labels = () if self.comparison.references is None else (REFERENCE,)
        return (SOURCE, *self.methods, *reference_labels)

    @property
    def pair(self) -> tuple[str, str] | None:
        """The labels of the two images that wipe, flicker and difference compare."""
        if self._selected_pair and set(self._selected_pair) <= set(self.labels):
            return self._selected_pair
        if not self.comparison or len(self.labels) < 2:
            return None
        if not self.comparison.recording.modality.source_is_baseline and len(self.methods) > 1:
            return self.methods[0], self.methods[-1]
        return SOURCE, (self.methods or self.labels)[-1]

    def select_methods(self, methods: Iterable[str]) -> None:
        """Display these methods, in registry order."""
        selected_names = set(methods)
        self.methods = tuple(
            method.name for method in self.available_methods if method.name in selected_names
        )
        self.changed.emit()

    def set_mode(self, mode: ViewMode, pair: tuple[str, str] | None = None) -> None:
        """Set the view mode, and the pair of labels if one is given."""
        self.mode, self._selected_pair = mode, pair or self._selected_pair
        self.changed.emit()

    def set_region(self, region: Region | None) -> None:
        """Score only `region`, or the whole field of view if it is None.

        Raises
        ------
        InputError
            If `region` lies outside the field of view.
        """
        if self.comparison:
            self.comparison.get_score_mask(region)
            self.region = region
            self.region_changed.emit()
            self.changed.emit()

    def set_derived_map(self, key: str, factory: DerivedMapFactory | None) -> None:
        """Add a derived map that `factory` rebuilds on each change. None removes it."""
        self._derived_map_factories.pop(key, None)
        if factory:
            self._derived_map_factories[key] = factory
        self.changed.emit()

    def has_derived_map(self, key: str) -> bool:
        """Return whether a derived map is set under `key`."""
        return key in self._derived_map_factories

    def create_derived_maps(self) -> list[DerivedMap]:
        """Return the derived maps for the current state, with the difference map last."""
        if not self.comparison:
            return []
        factories = self._derived_map_factories.values()
        derived_maps = [derived_map for factory in factories if (derived_map := factory(self))]
        if self.mode is ViewMode.DIFFERENCE and self.pair:
            derived_maps.append(create_difference_map(self.comparison, *self.pair))
        return derived_maps
