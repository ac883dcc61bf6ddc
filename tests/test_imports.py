import inspect
import subprocess
import sys

import pytest

import napari_pcle_sr as sr

SCRIPT = """
import sys
import napari_pcle_sr as sr
assert not {"napari", "qtpy", "torch", "scipy"} & set(sys.modules)

sys.modules["torch"] = None  # as if it could not load
bundle = sr.generate_layout(100, 32)
assert sr.reconstruct([2] * len(bundle), bundle, "delaunay")[16, 16].round() == 2
try:
    sr.reconstruct([2] * len(bundle), bundle, "live")
except sr.PcleError as error:
    print(error)
"""


def test_the_import_is_light_and_classical_methods_need_no_torch():
    process = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert "needs PyTorch" in process.stdout, process.stderr


# The leading parameters, with their defaults, that callers may pass by position.
POSITIONAL_SIGNATURES = {
    "Comparison": "recording, methods=None, options=None",
    "Options": "device=None, weights=None, scale=3",
    "Recording": "kind, frames, name='recording', layout=None, calibration=None",
    "Result": "recording, method=None, options=None",
    "disagreement": "recording, image, index=0",
    "enhance": "frames, method=None",
    "generate_layout": "fibres=28000, size=512, seed=0",
    "psnr": "image, reference, data_range=1, mask=None",
    "reconstruct": "signals, bundle, method=None",
    "register_method": "name, kind",
    "simulate": "image, bundle=None",
    "ssim": "image, reference, data_range=1, mask=None",
    "upscale": "frames, scale=3, method=None",
}
KEYWORDS = {
    "Comparison": "self_test",
    "as_recording": "kind",
    "calibrate": "dark size",
    "enhance": "device weights mask parameters",
    "open_recording": "kind flat calibration size",
    "reconstruct": "device weights noise parameters",
    "simulate": "motion frames gain noise seed",
    "upscale": "device weights mask parameters",
}


@pytest.mark.parametrize(
    "name", sorted(set(sr.__all__) - {"InputError", "PcleError", "METHODS", "Kind"})
)
def test_public_signatures_can_be_read(name):
    """`help` and IDEs evaluate the annotations, which fails for a name imported only for typing."""
    parameters = inspect.signature(getattr(sr, name)).parameters.values()
    assert {parameter.name for parameter in parameters} - {"args", "kwargs"}


@pytest.mark.parametrize(("name", "expected"), POSITIONAL_SIGNATURES.items())
def test_positional_parameters_keep_their_order_and_defaults(name, expected):
    parameters = [
        str(parameter.replace(annotation=parameter.empty))
        for parameter in inspect.signature(getattr(sr, name)).parameters.values()
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]
    assert parameters[: expected.count(",") + 1] == expected.split(", ")


@pytest.mark.parametrize(("name", "expected"), KEYWORDS.items())
def test_documented_keywords_are_in_the_signature(name, expected):
    assert set(expected.split()) <= set(inspect.signature(getattr(sr, name)).parameters)
