import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.networks.capsule_upscaler import CapsuleUpscaler
from napari_pcle_sr.networks.edsr import CNNnetSR, NWnetSR
from napari_pcle_sr.networks.film_residual import FilmResidualNet
from napari_pcle_sr.networks.loading import build_network
from napari_pcle_sr.weights import Weights, load_weights, read_weights, weights_path
from napari_pcle_sr.weights.storage import FORMAT_VERSION, METADATA_KEY

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "compatibility/version_1"
NETWORK_CLASSES = {
    "signals-live": FilmResidualNet,
    "signals-cart": CNNnetSR,
    "signals-nwnet": NWnetSR,
    "capsule-live": CapsuleUpscaler,
}


def write_weights_file(path, version, tensors):
    if version == FORMAT_VERSION:
        Weights("example", tensors, {}, {}).save(path)
        return path
    header = {"version": version, "key": "example", "architecture": {}, "recipe": {}}
    save_file(tensors, path, {METADATA_KEY: json.dumps(header)})
    return path


@pytest.mark.parametrize("key", NETWORK_CLASSES)
def test_version_1_weights_migrate_and_round_trip_as_version_2(key, tmp_path):
    migrated = load_weights(key, VERSION_1_DIRECTORY / f"weights/{key}.safetensors")
    migrated.save(path := tmp_path / "migrated.safetensors")
    with safe_open(path, "np") as file:
        assert json.loads(file.metadata()[METADATA_KEY])["version"] == 2
    state = build_network(NETWORK_CLASSES[key], load_weights(key, path), path).state_dict()
    assert state.keys() == migrated.tensors.keys()
    for name, tensor in state.items():
        np.testing.assert_array_equal(tensor, migrated.tensors[name])


@pytest.mark.parametrize("key", ["signals-live", "capsule-live"])
def test_version_1_checkpoint_migrates_weights_and_keeps_optimiser_state(key):
    path = VERSION_1_DIRECTORY / f"training/{key}.safetensors.checkpoint"
    stored, migrated = load_file(path), read_weights(path).tensors
    architecture = read_weights(VERSION_1_DIRECTORY / f"weights/{key}.safetensors").architecture
    expected = {f"0/weights/{name}" for name in NETWORK_CLASSES[key](**architecture).state_dict()}
    assert {name for name in migrated if name.startswith("0/weights/")} == expected
    optimiser_names = {name for name in stored if "/optimiser/" in name}
    assert optimiser_names
    assert optimiser_names <= migrated.keys()
    assert len(migrated) == len(stored)


@pytest.mark.parametrize(("version", "expected"), [(1, "head.weight"), (2, "first.weight")])
def test_only_version_1_names_are_migrated(version, expected, tmp_path):
    path = write_weights_file(tmp_path / "weights", version, {"first.weight": np.ones(1)})
    assert list(read_weights(path).tensors) == [expected]


def test_invalid_files_raise_input_error(tmp_path):
    save_file({"x": np.ones(3)}, tmp_path / "foreign")
    (tmp_path / "truncated").write_bytes(weights_path("signals-live").read_bytes()[:50_000])
    messages = {
        tmp_path / "foreign": "not a napari-pcle-sr weights file",
        tmp_path / "truncated": "damaged",
        tmp_path / "absent": "missing",
        write_weights_file(tmp_path / "future", FORMAT_VERSION + 1, {}): "newer version",
        write_weights_file(tmp_path / "invalid", 2, {"x": np.array([np.nan])}): "NaN",
        weights_path("signals-cart"): "not for 'signals-live'",
    }
    for path, message in messages.items():
        with pytest.raises(InputError, match=message):
            load_weights("signals-live", path)


@pytest.mark.parametrize("damage", ["zeroed tensors", "altered metadata"])
def test_checksum_detects_damage(damage, tmp_path):
    load_weights("signals-live").save(path := tmp_path / "weights.safetensors")
    contents = path.read_bytes()
    if damage == "zeroed tensors":
        path.write_bytes(contents[: len(contents) // 2].ljust(len(contents), b"\0"))
    else:
        path.write_bytes(contents.replace(b'blocks\\": 2', b'blocks\\": 3'))
    with pytest.raises(InputError, match="checksum does not match"):
        read_weights(path)


def test_architecture_mismatch_raises_input_error():
    valid = load_weights("signals-live")
    invalid = Weights(valid.key, valid.tensors, valid.architecture | {"channels": 10**6}, {})
    with pytest.raises(InputError, match="do not match its architecture"):
        build_network(FilmResidualNet, invalid, Path("invalid.safetensors"))
