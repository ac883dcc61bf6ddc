import io

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.ndimage import binary_dilation, binary_erosion
from skimage import data

from napari_pcle_sr.imaging.fov import detect_fov

FRAME_SIZE = 192
ROWS, COLUMNS = np.abs(np.indices((FRAME_SIZE, FRAME_SIZE)) - (FRAME_SIZE - 1) / 2)
FOV_MASKS = {
    "disc": np.hypot(ROWS, COLUMNS) < 80,
    "truncated disc": (np.hypot(ROWS, COLUMNS) < 92) & (np.maximum(ROWS, COLUMNS) < 80),
    "octagon": ROWS + COLUMNS < FRAME_SIZE - 32,
}
TISSUE = data.immunohistochemistry()[:FRAME_SIZE, :FRAME_SIZE]


def render_jpeg_frame(fov_mask, scene=TISSUE, with_text=True):
    image = Image.fromarray(scene * fov_mask[..., None])
    if with_text:
        ImageDraw.Draw(image).text((2, 1), "01:23:45", "white")
    file = io.BytesIO()
    image.save(file, "JPEG", quality=75)
    return np.asarray(Image.open(file))


def assert_masks_match(fov_mask, expected, tolerance_pixels=2):
    assert fov_mask[binary_erosion(expected, iterations=tolerance_pixels)].all()
    assert not fov_mask[~binary_dilation(expected, iterations=tolerance_pixels)].any()


@pytest.mark.parametrize("name", FOV_MASKS)
def test_fov_excludes_text_and_ringing(name):
    frame = render_jpeg_frame(FOV_MASKS[name], with_text=name != "octagon")
    assert_masks_match(detect_fov(frame[None]), FOV_MASKS[name])


@pytest.mark.parametrize(
    "convert",
    [lambda x: x[..., 1], lambda x: x / 255, lambda x: x * np.uint16(16), lambda x: 16 + 0.8 * x],
    ids=["grey", "float", "12 bits", "black offset"],
)
def test_fov_is_independent_of_intensity_units(convert):
    assert_masks_match(
        detect_fov(convert(render_jpeg_frame(FOV_MASKS["disc"]))[None]), FOV_MASKS["disc"]
    )


def test_fov_includes_dark_lumen():
    lumen = np.hypot(ROWS, COLUMNS) < 30
    assert_masks_match(
        detect_fov(render_jpeg_frame(FOV_MASKS["disc"] & ~lumen)[None]), FOV_MASKS["disc"]
    )


def test_half_dark_frames_do_not_shrink_fov():
    full_frame = render_jpeg_frame(FOV_MASKS["disc"])
    half_dark_frame = full_frame * (np.arange(FRAME_SIZE) < 90)[:, None]
    assert_masks_match(
        detect_fov(np.stack([half_dark_frame, full_frame, half_dark_frame])), FOV_MASKS["disc"]
    )


@pytest.mark.parametrize(
    "frame",
    [
        TISSUE,
        np.zeros((64, 64)),
        np.full((64, 64), np.nan),
        np.ones((3, 5)),
        data.hubble_deep_field()[:256, :256],
        TISSUE * (np.hypot(ROWS, COLUMNS) < 30)[..., None],
    ],
    ids=["photograph", "black", "NaN", "tiny", "spots on black", "one object on black"],
)
def test_fov_is_full_frame_without_border(frame):
    fov_mask = detect_fov(frame[None])
    assert fov_mask.shape == frame.shape[:2]
    assert fov_mask.all()


def test_fov_excludes_adjacent_text():
    disc = np.hypot(*(np.indices((576, 576)) - 287.5)) < 240
    text = np.zeros_like(disc)
    text[29:43, 200:380] = np.arange(180) % 10 < 4
    assert not detect_fov(np.uint8(150 * disc + 255 * text)[None])[text].any()
