import numpy as np
import pytest
import torch
from scipy.ndimage import binary_erosion, zoom
from skimage import data

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.methods.fibre.interpolation import GAUSSIAN_SIGMA

BUNDLE = sr.generate_layout(900, 96)
SIGNALS = sr.simulate(samples.tissue(), BUNDLE).frames[3]


@pytest.fixture
def layer_and_inputs():
    """A layer with signed kernels, and a sparse image with its mask."""
    torch.manual_seed(0)
    layer = sr.NadarayaWatson2d(2, 3).double()
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    mask = (torch.rand(1, 2, 5, 6) < 0.6).double()
    return layer, torch.rand_like(mask) * mask, mask


def test_nadaraya_watson_equals_loop_implementation(layer_and_inputs):
    layer, image, mask = layer_and_inputs
    regressed, propagated = layer(image, mask)
    image, mask = (torch.nn.functional.pad(x[0], (1, 1, 1, 1)) for x in (image, mask))
    for output, row, column in np.ndindex(3, 5, 6):
        kernel = layer.weight[output] / layer.weight[output].abs().sum()
        window = np.s_[:, row : row + 3, column : column + 3]
        support = (kernel.abs() * mask[window]).sum()
        expected = (kernel * image[window]).sum() / support + layer.bias[output]
        torch.testing.assert_close(regressed[0, output, row, column], expected)
        torch.testing.assert_close(propagated[0, output, row, column], support)


def test_nadaraya_watson_passes_gradcheck(layer_and_inputs):
    layer, image, mask = layer_and_inputs

    def apply_layer(weight, image, mask):
        return torch.func.functional_call(layer, {"weight": weight}, (image, mask))

    inputs = (x.detach().requires_grad_() for x in (layer.weight, image, mask))
    assert torch.autograd.gradcheck(apply_layer, tuple(inputs))


def test_nadaraya_watson_returns_bias_without_samples(layer_and_inputs):
    layer, image, mask = layer_and_inputs
    torch.testing.assert_close(layer(0 * image, 0 * mask)[0][0, :, 2, 2], layer.bias)


def test_nadaraya_watson_with_gaussian_kernel_equals_nw_gauss():
    bundle = sr.Bundle(BUNDLE.positions.round(), BUNDLE.shape)
    layer = sr.NadarayaWatson2d(1, 1, 13).requires_grad_(False)
    gaussian = torch.exp(-0.5 * (torch.arange(-6, 7) / (GAUSSIAN_SIGMA * bundle.pitch)) ** 2)
    layer.weight[:] = gaussian[:, None] * gaussian
    image, mask = (bundle.placement(x[None]).reshape(1, 1, 96, 96) for x in (SIGNALS, SIGNALS**0))
    regressed = layer(torch.tensor(image), torch.tensor(mask))[0][0, 0].numpy()
    interior = binary_erosion(bundle.field)
    expected = sr.reconstruct(SIGNALS, bundle, "nw-gauss")
    np.testing.assert_allclose(regressed[interior], expected[interior], atol=2e-3)


@pytest.mark.parametrize("size", [70, 101, 250])
def test_live_exceeds_delaunay_psnr_at_any_pitch_and_at_boundary(size):
    bundle = sr.generate_layout(1000, size)
    recording = sr.simulate(zoom(data.brick()[:200, :200] / 255, size / 100), bundle)
    boundary = bundle.field & ~binary_erosion(bundle.field, iterations=round(bundle.pitch))
    for mask, min_gain_db in ((bundle.field, 0.5), (boundary, 0)):
        live_psnr, delaunay_psnr = (
            sr.psnr(sr.Result(recording, method)[0], recording.reference[0], 1, mask)
            for method in ("live", "delaunay")
        )
        assert live_psnr > delaunay_psnr + min_gain_db


@pytest.mark.parametrize("method", ["nwnet", "live"])
def test_tiled_inference_equals_untiled(method, monkeypatch):
    recording = sr.simulate(samples.tissue(), sr.generate_layout(11_000, 320))
    untiled = sr.Result(recording, method)[0]
    monkeypatch.setattr("napari_pcle_sr.networks.tiling.STRIP_PIXELS", 1)
    np.testing.assert_allclose(sr.Result(recording, method)[0], untiled, atol=2e-3)


def test_tiled_inference_with_local_conditions_equals_untiled(monkeypatch):
    frame = np.tile(samples.tissue()[:300, :70], (2, 1))
    untiled = sr.enhance(frame, "live", pitch=2.9)
    monkeypatch.setattr("napari_pcle_sr.networks.tiling.STRIP_PIXELS", 1)
    np.testing.assert_allclose(
        sr.enhance(frame, "live", pitch=2.9), untiled, atol=2e-3 * frame.max()
    )
