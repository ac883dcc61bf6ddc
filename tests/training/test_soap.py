import torch

from napari_pcle_sr.training.soap import SoapOptimiser


def test_soap_converges_faster_than_adam_on_ill_conditioned_problem():
    torch.manual_seed(0)
    inputs = torch.randn(200, 8) * torch.logspace(0, -2, 8) @ torch.linalg.qr(torch.randn(8, 8))[0]
    target, losses = torch.randn(8, 4), {}
    for optimiser_class in (SoapOptimiser, torch.optim.Adam):
        weight = torch.zeros(8, 4, requires_grad=True)
        optimiser = optimiser_class([weight], 0.05)
        for step in range(200):
            optimiser.param_groups[0]["lr"] = 0.1 * (1 - step / 200)
            optimiser.zero_grad()
            losses[optimiser_class] = (inputs @ (weight - target)).square().mean()
            losses[optimiser_class].backward()
            optimiser.step()
    assert losses[SoapOptimiser] < 0.5 * losses[torch.optim.Adam]
