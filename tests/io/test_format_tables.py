from importlib.resources import files

import pytest
from npe2 import PluginManifest

from napari_pcle_sr.io.readers import READERS, list_suffixes
from napari_pcle_sr.io.writers import WRITERS


@pytest.fixture(scope="module")
def contributions():
    return PluginManifest.from_file(files("napari_pcle_sr") / "napari.yaml").contributions


def list_manifest_suffixes(table):
    return {suffix for row in table if row.in_manifest for suffix in row.suffixes}


def test_manifest_matches_readers(contributions):
    patterns = {pattern for reader in contributions.readers for pattern in reader.filename_patterns}
    assert patterns == {f"*{suffix}" for suffix in list_manifest_suffixes(READERS)}


def test_manifest_matches_writers(contributions):
    suffixes = {suffix for writer in contributions.writers for suffix in writer.filename_extensions}
    assert suffixes == list_manifest_suffixes(WRITERS)


def test_each_suffix_has_one_reader():
    assert len(set(list_suffixes())) == len(list_suffixes())
