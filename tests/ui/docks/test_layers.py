"""The Reconstruct dock among the user's own layers."""

import numpy as np
from scipy import ndimage


def count_coloured_blobs(driver, channel):
    """Count the connected areas of the canvas in which only `channel` is bright."""
    image = driver.take_screenshot()
    mask = image[..., channel] - np.delete(image, channel, -1).max(-1) > 200
    return ndimage.label(mask)[1]


def test_annotations_lie_over_every_pane_and_a_kept_result_stays(driver, recording):
    dock, viewer = driver.open_dock(), driver.viewer
    points = viewer.add_points([(30, 30)], size=8, face_color="red", border_width=0)
    dock.session.open_source(recording, ["delaunay"])
    driver.wait_until_idle()
    shapes = viewer.add_shapes([[(50, 20), (60, 30)]], face_color="lime", edge_width=0, opacity=1)
    labels = np.zeros((96, 96), np.uint8)
    labels[40:50, 60:70] = 1
    viewer.add_labels(labels, colormap={1: "blue", None: "transparent"}, opacity=1)
    driver.wait_until_idle()
    assert [count_coloured_blobs(driver, channel) for channel in range(3)] == [3, 3, 3]

    points.add((70, 50))
    shapes.visible = False
    assert [count_coloured_blobs(driver, channel) for channel in range(3)] == [6, 0, 3]
    driver.press_key("w")
    assert [count_coloured_blobs(driver, channel) for channel in range(3)] == [2, 0, 1]
    driver.press_key("g")
    viewer.layers.remove(points)
    assert [count_coloured_blobs(driver, channel) for channel in range(3)] == [0, 0, 3]

    expected = np.asarray(viewer.layers["delaunay"].data)
    driver.click_widget(dock.keep_button)
    viewer.window.remove_dock_widget(dock)
    assert driver.list_visible_layers() == ["delaunay (kept)", "labels"]
    np.testing.assert_array_equal(viewer.layers["delaunay (kept)"].data, expected)
    assert count_coloured_blobs(driver, 2) == 1
