"""Remake the screenshots here: xvfb-run -a -s "-screen 0 1366x768x24" python docs/images/make.py"""

from pathlib import Path

import napari
import numpy as np
from guide import make_guide_images, wait_until_idle
from PIL import Image, ImageDraw

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.ui.docks.lookup import PLUGIN_NAME, show_reconstruct_dock
from napari_pcle_sr.ui.state.view_state import ViewMode
from napari_pcle_sr.ui.widgets.redaction_dialog import RedactionDialog

OUTPUT_DIRECTORY = Path(__file__).parent
probe = samples.fibre_signals(16)
viewer = napari.Viewer()
viewer.window.resize(1366, 740)


def save_screenshot(dock, name):
    wait_until_idle(dock)
    viewer.window.screenshot(OUTPUT_DIRECTORY / name, flash=False)


dock = show_reconstruct_dock(viewer)
dock.session.open_source(probe, pixel_size=0.75)
wait_until_idle(dock)
dock.session.scores.score_all_frames()
wait_until_idle(dock)
dock.view_controller.go_to_frame(8)
save_screenshot(dock, "viewer.png")

dock.session.view.set_mode(ViewMode.WIPE)
dock.session.set_region((90, 70, 200, 250))
save_screenshot(dock, "wipe.png")

images = list(map(Image.fromarray, samples.capsule_clip(6).frames))
for image in images:
    ImageDraw.Draw(image).multiline_text((4, 60), "DOE Jane 4471\n12/03/1961", font_size=13)
options = sr.RedactionOptions(boxes=[(160, 90, 180, 170)])
dialog = RedactionDialog(dock, sr.as_recording(np.stack(images)), options, 0)
dialog.show()
wait_until_idle(dialog)
dialog.grab().save(str(OUTPUT_DIRECTORY / "redaction.png"))
dialog.reject()

viewer.window.remove_dock_widget(dock)
_, dock = viewer.window.add_plugin_dock_widget(PLUGIN_NAME, "Calibrate")
dock.flat.select_value(viewer.open_sample(PLUGIN_NAME, "flat")[0])
wait_until_idle(dock)
viewer.scene.camera.zoom *= 3
save_screenshot(dock, "calibrate.png")

viewer.window.remove_dock_widget(dock)
viewer.layers.clear()
_, dock = viewer.window.add_plugin_dock_widget(PLUGIN_NAME, "Live")
dock.open_source("simulated")
while dock.presenter.meter.frame_count < 100 and not dock.tasks.failed:
    wait_until_idle(dock)
save_screenshot(dock, "live.png")
viewer.close()
make_guide_images()
