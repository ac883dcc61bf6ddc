"""Automatic differentiation of a linear map. A separate module, as torch is slow to import."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

type TensorFunction = Callable[[Tensor], Tensor]


class LinearMap(torch.autograd.Function):
    """Applies a linear map in the forward pass, and its adjoint in the backward pass."""

    @staticmethod
    def forward(
        context: Any, values: Tensor, apply_map: TensorFunction, apply_adjoint: TensorFunction
    ) -> Tensor:
        context.apply_adjoint = apply_adjoint
        return apply_map(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.apply_adjoint(gradient), None, None
