import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_pcle_sr as sr
from napari_pcle_sr.training.datasets import capsule_patches
from napari_pcle_sr.training.datasets.images import load_dataset


def create_frames(grey_level, frame_count):
    """Create distinct frames whose first column has `grey_level`."""
    frames = np.random.default_rng(grey_level).integers(256, size=(frame_count, 40, 40))
    frames[:, :, 0] = grey_level
    return frames.astype(np.uint8)


def split_grey_levels(paths):
    return [
        [round(255 * image[0, 0]) for image in images]
        for images in load_dataset(paths).split_train_validation()
    ]


@pytest.mark.parametrize("storage", ["stack", "directory", "copies"])
def test_each_source_is_in_exactly_one_set(storage, tmp_path):
    for grey_level in range(5):
        frames = create_frames(grey_level, 8)
        (directory := tmp_path / str(grey_level)).mkdir()
        if storage == "stack":
            tifffile.imwrite(directory / "clip.tif", frames)
        elif storage == "directory":
            sr.save(frames, directory / "clip.png")
        else:
            Image.fromarray(frames[0]).save(directory / "0.png")
            for index in range(1, 8):
                shutil.copy(directory / "0.png", directory / f"{index}.png")
    training_levels, validation_levels = split_grey_levels([tmp_path])
    assert validation_levels
    assert set(training_levels).isdisjoint(validation_levels)
    assert sorted(training_levels + validation_levels) == sorted([*range(5)] * 8)


def test_single_clip_is_split_by_region(tmp_path):
    frames = create_frames(0, 8)
    frames[:, 30:, 0] = 200
    tifffile.imwrite(path := tmp_path / "clip.tif", frames)
    assert split_grey_levels([path]) == [[0] * 8, [200] * 8]


@pytest.mark.parametrize("method", ["live", "adpl"])
def test_no_synthetic_image_is_in_both_sets(method, recipe, tmp_path, monkeypatch):
    render_random_shapes, rendered_images = capsule_patches.render_random_shapes, []

    def render_and_record(rng):
        rendered_images.append(render_random_shapes(rng))
        return rendered_images[-1]

    monkeypatch.setattr(capsule_patches, "render_random_shapes", render_and_record)
    sr.train(sr.Recipe("capsule", method, recipe.images, steps=2), tmp_path / "weights")
    assert len({image.tobytes() for image in rendered_images}) == len(rendered_images) == 16
