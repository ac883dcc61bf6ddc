"""Follow the guide with mouse and keys, on clips made from the samples. make.py runs this."""

import shutil
import tempfile
from pathlib import Path

import napari
import numpy as np
from PIL import Image, ImageDraw
from playwright.sync_api import sync_playwright
from qtpy.QtCore import QEventLoop, QPointF, Qt, QTimer
from qtpy.QtTest import QTest

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.pictures import load_unit_font
from napari_pcle_sr.ui.docks.lookup import PLUGIN_NAME

OUTPUT_DIRECTORY = Path(__file__).parent
SCALE_BAR = (308, 284), (308, 311)  # (row, column) of its ends
FINDINGS = (  # frame, note, the ruler's ends
    (4, "Epithelium, from lumen to base", (124, 222), (226, 260)),
    (18, "Round crypt", (240, 84), (250, 208)),
)


def write_clips(directory):
    """Write two clips as a scanner exports them, with a scale bar, and a capsule clip."""
    images = []
    for frame in sr.Result(samples.fibre_signals(), "delaunay"):
        canvas = ImageDraw.Draw(image := Image.fromarray(np.uint8(255 * frame.clip(0, 1))))
        (row, left), (_, right) = SCALE_BAR
        canvas.rectangle((left, row - 1, right, row + 1), 255)
        canvas.text((right + 4, row - 4), "20 µm", 255, load_unit_font(11), "rs")
        images.append(np.asarray(image))
    sr.save(np.stack(images), directory / "colon 1.mp4")
    sr.save(np.stack(images[::-1]), directory / "colon 2.mp4")
    sr.save(samples.capsule_clip().frames, directory / "small bowel.mp4")


def wait_until_idle(dock):
    while True:
        loop = QEventLoop()
        QTimer.singleShot(300, loop.quit)
        loop.exec()
        assert not dock.tasks.failed, dock.tasks.message
        if not dock.tasks.busy:
            return


def follow_guide(directory):
    """Save the screenshots of the dock, and return the report's path."""
    viewer = napari.Viewer()
    viewer.window.resize(1366, 740)
    dock = viewer.window.add_plugin_dock_widget(PLUGIN_NAME, "Review")[1]
    dock.hide_panels()
    dock.window().activateWindow()

    def save_screenshot(name):
        wait_until_idle(dock)
        dock.window().grab().save(str(OUTPUT_DIRECTORY / name))

    def drag_line(*points):
        start, end = (dock.view.get_transform(0).map(QPointF(x, y)).toPoint() for y, x in points)
        QTest.mousePress(dock.view, Qt.MouseButton.LeftButton, pos=start)
        QTest.mouseRelease(dock.view, Qt.MouseButton.LeftButton, pos=end)

    def type_text(widget, text):
        QTest.keyClicks(widget, text)
        QTest.keyClick(widget, Qt.Key.Key_Return)

    dock.handle_drop([directory])
    wait_until_idle(dock)
    QTest.keyClicks(dock.view, "s")
    drag_line(*SCALE_BAR)
    save_screenshot("scale.png")
    type_text(dock.tool_panel.length_edit, "20")
    QTest.keyClicks(dock.view, "r")
    for index, note, *line in FINDINGS:
        dock.session.player.seek_frame(index)
        wait_until_idle(dock)
        QTest.keyClicks(dock.view, "f")
        type_text(dock.findings_panel.note_edit, note)
        drag_line(*line)
    save_screenshot("findings.png")
    report_path = sr.ReviewExporter(dock.session.editor.review).save_report(directory / "a.html")
    viewer.close()
    return report_path


def make_guide_images():
    with tempfile.TemporaryDirectory() as name:
        write_clips(Path(name))
        report_path = follow_guide(Path(name))
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1366, "height": 1060})
            page.goto(report_path.as_uri())
            page.screenshot(path=OUTPUT_DIRECTORY / "report.png")


if __name__ == "__main__":
    make_guide_images()
