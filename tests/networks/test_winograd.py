from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from napari_pcle_sr.core.buffers import allocate_buffer
from napari_pcle_sr.networks.layers import create_convolution


@pytest.fixture(params=[1, 2])
def thread_count(request):
    original_count = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(original_count)


@pytest.mark.parametrize(
    ("in_channels", "out_channels", "shape"),
    [(48, 48, (24, 40)), (6, 9, (13, 18)), (17, 33, (9, 9)), (1, 1, (1, 1)), (3, 16, (2, 150))],
)
def test_winograd_equals_direct_convolution(in_channels, out_channels, shape, thread_count):
    torch.manual_seed(0)
    layer = create_convolution(in_channels, out_channels).requires_grad_(False)
    features, residual = (torch.randn(2, count, *shape) for count in (in_channels, out_channels))
    film = tuple(torch.randn(2, 2, out_channels))
    expected = layer(features), layer(features, film, 0.05, residual.clone())
    layer.enable_winograd()
    actual = layer(features), layer(features, film, 0.05, residual)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    assert torch.get_num_threads() == thread_count


def test_concurrent_calls_do_not_share_buffers():
    layer = create_convolution(16, 16).requires_grad_(False)
    layer.enable_winograd()
    inputs = torch.randn(16, 1, 16, 32, 32)
    expected = [layer(features).clone() for features in inputs]
    with ThreadPoolExecutor(4) as executor:
        torch.testing.assert_close(list(executor.map(layer, inputs)), expected, atol=0, rtol=0)


def test_buffer_is_reused_only_after_its_last_view_is_gone():
    view = allocate_buffer((4, 4)).numpy()[0]
    address = view.ctypes.data
    other = allocate_buffer((4, 4))
    assert other.data_ptr() != address
    del view
    assert allocate_buffer((4, 4)).data_ptr() == address
