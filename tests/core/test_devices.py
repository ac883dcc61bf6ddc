import subprocess
import sys
from contextlib import nullcontext
from functools import cache
from types import SimpleNamespace

import pytest
import torch

import napari_pcle_sr as sr
from napari_pcle_sr.core import devices
from napari_pcle_sr.networks.loading import has_native_bfloat16


def test_card_without_kernels_is_never_selected(monkeypatch):
    def create_ones(size, device):
        raise RuntimeError("CUDA error: no kernel image is available\nfor execution")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", create_ones)
    for name in "list_devices", "find_device_error":
        monkeypatch.setattr(devices, name, cache(getattr(devices, name).__wrapped__))
    assert devices.resolve_device(None, needs_torch=True) == "cpu"
    for device in "cuda", "cuda:0":
        with pytest.raises(sr.InputError, match=r"no kernel image is available\); use cpu"):
            devices.resolve_device(device, needs_torch=True)


@pytest.mark.parametrize(("major", "expected"), [(7, False), (8, True)])
def test_emulated_bfloat16_is_not_used(monkeypatch, major, expected):
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(major=major))
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    assert has_native_bfloat16("cuda") is expected


def test_kernels_run_where_no_cache_directory_is_writable():
    script = """
import numpy as np
from numba.core import caching

def refuse_directory(locator):
    raise PermissionError

caching._CacheLocator.ensure_cache_path = refuse_directory
import napari_pcle_sr as sr

bundle = sr.generate_layout(200, 48)
print(sr.reconstruct(np.full(len(bundle), 3), bundle, "delaunay").max())
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert float(output) == 3
