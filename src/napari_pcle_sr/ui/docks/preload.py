"""One-off initialisation, done in the background before a recording is opened."""

from contextlib import suppress
from importlib import import_module

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from napari_pcle_sr.api import reconstruct
from napari_pcle_sr.core import devices
from napari_pcle_sr.core.errors import PcleError
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.methods.registry import BUILTIN_METHODS
from napari_pcle_sr.ui.state.tasks import BackgroundTask, LatestTaskExecutor
from napari_pcle_sr.ui.workarounds.process_tuning import freeze_gc


def preload_modules(viewer: ViewerModel, executor: LatestTaskExecutor) -> None:
    """Import the decoders and the methods on `executor`.

    In our own process the imported objects are then frozen, since a full garbage collection of
    them pauses every thread for about 300 ms. Frozen cycles are never collected, so nothing is
    frozen while `viewer` has layers.
    """

    def freeze_if_empty(_: object = None) -> None:
        if not viewer.layers:
            freeze_gc()

    freeze_if_empty()
    Image(np.zeros((2, 2)))  # napari loads its unit registry for the first layer
    executor.submit("", _import_modules, freeze_if_empty)


def _import_modules(task: BackgroundTask) -> None:
    import_module("napari_pcle_sr.io.formats.video")
    reconstruct(np.zeros(3), Bundle([(0, 0), (0, 4), (4, 0)]), "delaunay", device="cpu")
    with suppress(PcleError):  # a method that needs PyTorch reports the failure when it runs
        devices.list_devices()
        for method in BUILTIN_METHODS:
            report_progress("Loading", 0, 0)
            _ = method.prepare
