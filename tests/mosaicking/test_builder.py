import numpy as np
import pytest

import napari_pcle_sr as sr
from napari_pcle_sr import samples


def acquire_images(moving_probe, references):
    return sr.reconstruct(moving_probe.acquire_signals(references), moving_probe.bundle, "delaunay")


def test_mosaic_shows_the_tissue_along_a_slow_path(moving_probe):
    builder = sr.MosaicBuilder()
    for image in acquire_images(moving_probe, moving_probe.render_sequence((1, 2), 100)):
        assert builder.add_frame(image)
    mosaic = builder.render_mosaic()
    assert (builder.frame_count, mosaic.frames[-1]) == (100, 99)
    centres = mosaic.poses @ [79.5, 79.5, 1]
    np.testing.assert_allclose(centres[-1] - centres[0], [99, 198], atol=2)
    np.testing.assert_allclose(builder.position, centres[-1], atol=1)
    top, left = (np.array([150, 120]) - centres[0]).round().astype(int)
    reference = samples.tissue()[top:, left:][: len(mosaic.image), : mosaic.image.shape[1]]
    assert sr.psnr(mosaic.image, reference, 1, mosaic.seen_by >= 0) > 23
    np.testing.assert_array_equal(builder.render_image(130), mosaic.image[::3, ::3])


def test_lost_tracking_finishes_the_mosaic(moving_probe):
    references = [moving_probe.render_sequence((5, 12), 3, s) for s in [(150, 120), (350, 380)]]
    images = acquire_images(moving_probe, np.concatenate(references))
    builder = sr.MosaicBuilder()
    is_continued = [builder.add_frame(image) for image in [0 * images[0], *images]]
    assert is_continued == [True, False, True, True, False, True, True]
    assert list(builder.previous_mosaic.frames) == [1, 2, 3]
    assert list(builder.render_mosaic().frames) == [4, 5, 6]


def test_size_is_bounded_and_channels_stay_separate(moving_probe):
    builder = sr.MosaicBuilder(moving_probe.bundle.field, max_pixels=200**2)
    for image in acquire_images(moving_probe, moving_probe.render_sequence((5, 12), 12)):
        builder.add_frame(np.dstack([image, 2 * image]))
        mosaic = builder.render_image()
        assert mosaic[..., 0].size <= 200**2
    np.testing.assert_allclose(mosaic[..., 1], 2 * mosaic[..., 0], atol=1e-5)
    assert builder.previous_mosaic is not None


def test_rendering_does_not_change_the_mosaic(moving_probe):
    rendered, unrendered = sr.MosaicBuilder(), sr.MosaicBuilder()
    for image in acquire_images(moving_probe, moving_probe.render_sequence((1, 2), 8)):
        rendered.add_frame(image), unrendered.add_frame(image), rendered.render_image()
    np.testing.assert_array_equal(rendered.render_image(), unrendered.render_image())


def test_invalid_use_is_refused():
    with pytest.raises(sr.InputError, match="before the first"):
        sr.MosaicBuilder().render_image()
    with pytest.raises(sr.InputError, match=r"shape \(h, w\[, c\]\)"):
        sr.MosaicBuilder().add_frame(np.zeros(100))
    with pytest.raises(sr.InputError, match=r"fov_mask\.shape"):
        sr.MosaicBuilder(np.ones((20, 20))).add_frame(np.zeros((30, 30)))
