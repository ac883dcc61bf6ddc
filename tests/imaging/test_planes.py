from functools import partial

import pytest
import torch

from napari_pcle_sr.imaging import planes


@pytest.mark.parametrize("shape", [(2, 3, 10, 14), (2, 2)])
@pytest.mark.parametrize(
    "function",
    [
        partial(planes.blur_binomial, passes=2),
        planes.downsample_by_2,
        partial(planes.resize_bilinear, shape=(37, 5)),
    ],
)
def test_compiled_kernel_equals_the_differentiable_version(function, shape):
    values = torch.rand(shape).mT
    torch.testing.assert_close(function(values), function(values.clone().requires_grad_()).detach())
