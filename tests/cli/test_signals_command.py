import numpy as np
from fixtures.burnt_in import draw_text

import napari_pcle_sr as sr
from napari_pcle_sr import samples


def test_saved_signals_hold_no_burnt_in_text(run):
    recording = samples.raw_frames()
    frames = np.array([recording.frames[0]])
    frames = np.uint8(frames * (150 / frames.max()))
    np.save("plain.npy", frames)
    np.save("named.npy", draw_text(frames, (250, 300), size=20))
    recording.calibration.save("probe.pclecal")

    def save_signals(arguments):
        run(f"signals {arguments} --calibration probe.pclecal -o a.pcle --overwrite")
        return sr.open_recording("a.pcle").signals[0]

    threshold = save_signals("plain.npy") + 0.01
    assert (save_signals("named.npy --keep-outside") > threshold).sum() > 20
    assert not (save_signals("named.npy") > threshold).any()
