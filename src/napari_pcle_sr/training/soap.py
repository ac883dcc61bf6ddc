"""The SOAP optimiser. The keys of its state are stored in checkpoints."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from napari_pcle_sr.core.transfer import to_device

BETA_1, BETA_2 = 0.9, 0.98  # decay rates of the first and second moments
BASIS_INTERVAL_STEPS = 20
LATE_BASIS_INTERVAL_STEPS = 100
LATE_PHASE_START_STEP = 1000  # from here on the eigenbases change slowly


class SoapOptimiser(torch.optim.Optimizer):
    """Adam in the eigenbasis of each parameter's gradient covariance.

    Parameters
    ----------
    parameters : iterable of tensors
    lr : float
        Learning rate.

    References
    ----------
    Vyas et al., "SOAP: Improving and Stabilizing Shampoo using Adam", 2024.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float) -> None:
        super().__init__(parameters, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update the parameters from their gradients. `closure` is not used."""
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    update = _compute_update(parameter.grad, self.state[parameter])
                    parameter.sub_(update.reshape(parameter.shape), alpha=group["lr"])
        for state in self.state.values():
            step = int(state["step"])
            is_late = step >= LATE_PHASE_START_STEP
            if step % (LATE_BASIS_INTERVAL_STEPS if is_late else BASIS_INTERVAL_STEPS) == 1:
                _update_eigenbases(state)


def _compute_update(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
    """Accumulate the moments and covariances, and return Adam's update in the eigenbasis."""
    if gradient.ndim > 2:
        gradient = gradient.flatten(2)
    axes = _get_preconditioned_axes(gradient)
    if not state:
        state |= {"step": torch.zeros(()), "mean": gradient * 0, "square": gradient * 0}
        for axis in axes:
            state[f"basis{axis}"] = torch.eye(gradient.shape[axis], device=gradient.device)
            state[f"covariance{axis}"] = state[f"basis{axis}"] * 0
    step = int(state["step"].add_(1))
    bases = [state[f"basis{axis}"] for axis in axes]

    state["mean"].lerp_(gradient, 1 - BETA_1)
    state["square"].lerp_(_change_basis(gradient, bases).square(), 1 - BETA_2)
    gradient_rms = (state["square"] / (1 - BETA_2**step)).sqrt_().add_(1e-12)
    rotated_update = _change_basis(state["mean"], bases) / gradient_rms
    rotated_update.div_(1 - BETA_1**step).clamp_(-3, 3)
    update = _change_basis(rotated_update, [basis.T for basis in bases])

    for axis in axes:
        rows = gradient.movedim(axis, 0).flatten(1)
        state[f"covariance{axis}"].addmm_(rows, rows.T, beta=BETA_2)
    return update


def _update_eigenbases(state: dict[str, Tensor]) -> None:
    """Recompute the eigenbases, and transform the second moments to them."""
    for axis in _get_preconditioned_axes(state["mean"]):
        if state["mean"].shape[axis] == 1:
            continue
        old_basis, covariance = state[f"basis{axis}"], state[f"covariance{axis}"].cpu().double()
        new_basis = to_device(torch.linalg.eigh(covariance)[1].float().numpy(), old_basis.device)
        overlap = (old_basis.T @ new_basis).square()
        state[f"basis{axis}"] = new_basis
        state["square"] = (state["square"].movedim(axis, -1) @ overlap).movedim(-1, axis)


def _get_preconditioned_axes(gradient: Tensor) -> range:
    """Return the output, input and kernel axes. A bias has none, which gives plain Adam."""
    return range(gradient.ndim if gradient.ndim > 1 else 0)


def _change_basis(tensor: Tensor, bases: list[Tensor]) -> Tensor:
    """Multiply each axis of `tensor` by its basis matrix."""
    for basis in bases:
        tensor = tensor.movedim(0, -1)
        if len(basis) > 1:  # a 1 x 1 basis is the identity, and CUDA would compile a kernel for it
            tensor = tensor @ basis
    return tensor
