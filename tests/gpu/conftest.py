"""A mock GPU that computes on the CPU, but enforces device placement rules.

It verifies that tensors are on the correct device. It does not exercise real GPU kernels.
"""

from functools import cache

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from napari_pcle_sr.core import devices

GPU, CPU = torch.device("mps"), torch.device("cpu")
CROSS_DEVICE_FUNCTIONS = {
    "__getitem__",
    "__setitem__",
    "copy_",
    "_has_compatible_shallow_copy_type",
}


def is_on_mock_gpu(tensor):
    return vars(tensor).get("on_gpu", False)


def find_tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def is_device(value):
    return isinstance(value, str | torch.device) and str(value) in ("mps", "cpu")


class MockGpuMode(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        call, name = (args, kwargs or {}), function.__name__
        if name in ("__get__", "__set__"):
            name = f"{name[2:5]} {function.__self__.__name__}"
        if name in ("device", "_parse_to"):
            return function(*call[0], **call[1])
        inputs = find_tensors(call)
        has_gpu_input = any(map(is_on_mock_gpu, inputs))
        if name == "get device" and has_gpu_input:
            return GPU
        if name == "set data":
            args[0].on_gpu = is_on_mock_gpu(args[1])
        elif has_gpu_input:
            assert name not in ("numpy", "__array__"), "NumPy cannot read a GPU's memory."
            if name not in CROSS_DEVICE_FUNCTIONS and not name.startswith("new_"):
                assert all(is_on_mock_gpu(x) or not x.ndim for x in inputs), (
                    f"{name} mixes devices."
                )
            assert name not in ("__getitem__", "__setitem__") or is_on_mock_gpu(args[0])

        requested_devices = [str(leaf) for leaf in tree_leaves(call) if is_device(leaf)]
        requested_devices += ["cpu"] * (name == "cpu")
        args, kwargs = tree_map(lambda leaf: CPU if is_device(leaf) else leaf, call)
        result = function(*args, **kwargs)
        if requested_devices and inputs and result is inputs[0]:
            result = result.view_as(result)
        if name != "copy_" and (
            requested_devices == ["mps"] if requested_devices else has_gpu_input
        ):
            for tensor in find_tensors(result):
                assert tensor.dtype != torch.float64, "MPS has no float64."
                tensor.on_gpu = True
        return result


@pytest.fixture
def mock_gpu(monkeypatch):
    if "mps" in devices.list_devices():
        pytest.skip("a real MPS device is available")
    monkeypatch.setattr(devices, "list_devices", cache(lambda: ("mps", "cpu")))
    with MockGpuMode():
        yield "mps"


@pytest.fixture(params=["mock", "cuda", "mps"])
def gpu(request):
    if request.param == "mock":
        return request.getfixturevalue("mock_gpu")
    if request.param not in devices.list_devices():
        pytest.skip(f"no {request.param} device")
    return request.param
