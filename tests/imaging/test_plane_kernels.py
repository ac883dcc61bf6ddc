"""The compiled sampler and dilation, against torch."""

import pytest
import torch

from napari_pcle_sr.imaging.planes import dilate_3x3, sample_bilinear


@pytest.mark.parametrize("padding", ["border", "zeros"])
@pytest.mark.parametrize("shape", [(2, 2), (9, 14), (1, 5)])
def test_compiled_sampling_equals_torch(shape, padding):
    generator = torch.Generator().manual_seed(0)
    planes = torch.rand(1, 3, *shape, generator=generator).expand(2, -1, -1, -1)
    coordinates = torch.randn(2, 40, 30, 2, generator=generator).permute(0, 3, 1, 2)
    expected = sample_bilinear(planes.clone().requires_grad_(), coordinates, padding).detach()
    torch.testing.assert_close(sample_bilinear(planes, coordinates, padding), expected)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf, 1e30])
def test_extreme_coordinates_stay_inside_the_plane(value):
    planes, coordinates = torch.ones(1, 1, 4, 4), torch.full((1, 2, 1, 20), value)
    assert (sample_bilinear(planes, coordinates) == 1).all()
    assert (sample_bilinear(planes, coordinates, "zeros") == 0).all()


def test_compiled_dilation_equals_torch():
    planes = torch.randn(2, 7, 19, generator=torch.Generator().manual_seed(0))
    planes[0, 3, 4] = torch.nan
    expected = dilate_3x3(planes.clone().requires_grad_()).detach()
    torch.testing.assert_close(dilate_3x3(planes), expected, equal_nan=True)
