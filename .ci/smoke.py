"""Checks an installed wheel, from an empty folder with no display."""

import subprocess
import sys
from pathlib import Path

from npe2 import PluginManifest

import napari_pcle_sr as sr
from napari_pcle_sr.weights import load_weights

assert Path(sr.__file__).is_relative_to(Path.cwd().resolve()), "this is not the wheel"
PluginManifest.from_distribution("napari-pcle-sr").validate_imports()
for method in sr.METHODS:
    if method.learned:
        load_weights(method.key)
subprocess.run([sys.executable, "-m", "napari_pcle_sr.cli", "demo"], check=True)
assert list(Path().glob("*.png")), "the demo wrote no picture"
assert max(wheel.stat().st_size for wheel in Path().glob("*.whl")) < 40e6
