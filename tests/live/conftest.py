from time import monotonic, sleep

import pytest

from napari_pcle_sr import samples
from napari_pcle_sr.fibre.layouts import generate_layout
from napari_pcle_sr.simulation.fibre import simulate


@pytest.fixture
def wait_until():
    def poll_condition(condition, timeout=120):
        deadline = monotonic() + timeout
        while not condition():
            assert monotonic() < deadline, "timed out"
            sleep(0.005)

    return poll_condition


@pytest.fixture(scope="session")
def probe():
    return simulate(samples.tissue(), generate_layout(900, 96), motion="path", frames=8)
