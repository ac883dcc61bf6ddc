import numpy as np
import pytest
from qtpy.QtCore import Qt

import napari_pcle_sr as sr


def test_controls_set_the_strength_and_switch_the_pattern_off(driver, moving_probe):
    references = moving_probe.render_sequence((6, 9), 12, start=(120, 100))
    signals = moving_probe.acquire_signals(references)
    recording = sr.Recording("signals", signals, layout=moving_probe.bundle, reference=references)
    dock = driver.open_dock()
    dock.session.open_source(recording, ["delaunay", "live"])
    driver.wait_until_idle()
    fields, fov_mask = dock.settings_form.fields, recording.field

    def read_gains():
        driver.wait_until_idle()
        return np.asarray(driver.viewer.layers["fixed pattern"].data[0]).squeeze()[fov_mask]

    driver.press_key(Qt.Key.Key_U)
    assert read_gains().std() > 0.02
    fields["remove_pattern"].value = False
    assert (read_gains() == 1).all()

    fields["strength"].value = 0
    driver.wait_until_idle()
    baseline, result = dock.session.comparison[0].score_rows
    assert result["PSNR"] == pytest.approx(baseline["PSNR"])
