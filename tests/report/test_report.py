"""The report, in a real browser."""

from base64 import b64decode
from dataclasses import replace
from hashlib import sha256
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from napari_pcle_sr import HoldOut, InputError, Options, __version__, psnr, save_report
from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.pictures import render_panes
from napari_pcle_sr.weights import load_weights, weights_path

METHOD_NAMES = ["delaunay", "nw-gauss"]


@pytest.fixture(scope="module")
def browser_page(chromium):
    return chromium.new_page(offline=True)


@pytest.fixture
def open_report(browser_page, tmp_path):
    """Open a report. Fail on any page error, console message or request for another URL."""
    path, events = tmp_path / "report.html", []
    listeners = {
        "request": lambda request: events.append(request.url),
        "console": lambda message: events.append(message.text),
        "pageerror": lambda error: events.append(error.message),
    }
    for event, listener in listeners.items():
        browser_page.on(event, listener)

    def save_and_open(comparison, *frames, **options):
        save_report(comparison, path, frames or None, overwrite=True, **options)
        browser_page.goto(path.as_uri())
        return browser_page

    yield save_and_open
    for event, listener in listeners.items():
        browser_page.remove_listener(event, listener)
    assert set(events) == {path.as_uri()}


def decode_embedded_image(page, frame, label):
    data_uri = page.get_attribute(f"#frame-{frame} img[data-label='{label}']", "src")
    return np.asarray(Image.open(BytesIO(b64decode(data_uri.split(",")[1]))).convert("RGB"))


def test_images_and_scores_match_comparison(open_report, simulated_recording):
    comparison = Comparison(replace(simulated_recording, pixel_size=2.5), METHOD_NAMES)
    page, region = open_report(comparison, 4, 1, region=(10, 20, 40, 50)), np.s_[10:40, 20:50]
    assert page.locator(".frame h2").all_inner_texts() == ["Frame 1", "Frame 4"]
    for label, pane in render_panes(comparison.redact(), comparison[4].images).items():
        np.testing.assert_array_equal(decode_embedded_image(page, 4, label), pane)
    boxes = [image.bounding_box() for image in page.locator("#frame-1 img").all()]
    assert [box["y"] for box in boxes] == [boxes[0]["y"]] * 4

    result = comparison.get_result("nw-gauss")
    scores = [psnr(result[i][region], simulated_recording.reference[i][region]) for i in (1, 4)]
    assert f"PSNR {scores[1]:.2f} dB" in page.inner_text("#frame-4 figure:nth-child(3)")
    assert f"nw-gauss\t{np.mean(scores):.2f} dB" in page.inner_text("#scores")
    scale_bar = page.locator("#frame-1 .scale-bar").first
    assert scale_bar.inner_text() == "20 µm"
    assert scale_bar.bounding_box()["width"] / boxes[0]["width"] == pytest.approx(
        20 / 160, abs=0.003
    )


def test_wipe_responds_to_mouse_keyboard_and_selectors(open_report, simulated_recording):
    """The reference is black in frame 0 and white in frame 1, which identifies its pixels."""
    reference = np.zeros(simulated_recording.reference.shape, np.float32)
    reference[1] = 1
    page = open_report(
        Comparison(replace(simulated_recording, reference=reference), METHOD_NAMES), 0, 1
    )
    assert [page.input_value(side) for side in ("#left", "#right")] == METHOD_NAMES
    page.locator("#viewport").scroll_into_view_if_needed()
    box = page.locator("#viewport").bounding_box()

    def match_grey_level(level):
        """Return whether each of five sample points across the wipe has that grey level."""
        screenshot = np.asarray(Image.open(BytesIO(page.screenshot(clip=box))).convert("L"))
        sample_columns = np.linspace(0.1, 0.9, 5) * box["width"] + 8
        return (screenshot[int(0.4 * box["height"]), sample_columns.astype(int)] == level).tolist()

    page.select_option("#left", "reference")
    page.mouse.move(box["x"] + 0.5 * box["width"], y := box["y"] + 0.5 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.8 * box["width"], y, steps=2)
    page.mouse.up()
    page.mouse.move(box["x"] + 5, y)
    assert match_grey_level(0) == [1, 1, 1, 1, 0]
    page.keyboard.press("Home")
    for _ in range(10):
        page.keyboard.press("ArrowRight")
    page.select_option("#left", "source")
    page.select_option("#right", "reference")
    page.select_option("#frame", "Frame 1")
    assert match_grey_level(255) == [0, 1, 1, 1, 1]

    page.mouse.dblclick(box["x"] + 100, y)
    right_box, left_box = (image.bounding_box() for image in page.locator("#viewport img").all())
    assert right_box == left_box
    assert (right_box["x"], right_box["width"]) == pytest.approx(
        (box["x"] - 200, 3 * box["width"]), abs=3
    )


def test_file_names_and_burnt_in_text_are_redacted_by_default(open_report, labelled_clip, tmp_path):
    reference = labelled_clip.frames.repeat(3, 1).repeat(3, 2)
    clip = replace(labelled_clip, reference=reference, reference_name="Jane.tif", notes=("Jane",))
    comparison, corner = Comparison(clip, ["bicubic"]), np.s_[:30, :90]
    labels = ("source", "bicubic", "reference")
    page = open_report(comparison)
    assert not any(decode_embedded_image(page, 2, label)[corner].any() for label in labels)
    text = page.evaluate("document.documentElement.outerHTML.replace(/base64,[^\"]*/g, '')")
    assert "Jane" not in text
    assert tmp_path.name not in text

    page = open_report(comparison, keep_names=True, keep_outside=True)
    assert all(decode_embedded_image(page, 2, label)[corner].max() == 255 for label in labels)
    assert page.inner_text("#name") == clip.name
    assert "Jane.tif" in page.inner_text("#legend")


def test_scores_without_reference(open_report, simulated_recording, labelled_clip):
    comparison = Comparison(replace(simulated_recording, reference=None), METHOD_NAMES)
    scores, error = (
        open_report(comparison, 2).inner_text("#scores"),
        HoldOut(comparison.get_result("delaunay")).score(2),
    )
    assert f"delaunay\t{error:#.4g}" in scores
    assert "Hold-out error" in scores
    assert "Lower is better" in scores
    assert "PSNR" not in scores
    assert "no reference image" in open_report(Comparison(labelled_clip, ["bicubic"])).inner_text(
        "#scores"
    )


def test_user_text_is_escaped(open_report, simulated_recording):
    markup = "</title><i>Zoë</i> &amp; {{ 7 * 7 }} \"'><script>document.title = 1</script>"
    comparison = Comparison(
        replace(simulated_recording, name=markup, reference_name=markup), METHOD_NAMES
    )
    page = open_report(comparison, title=markup, note=f"{markup}\nmore", keep_names=True)
    assert page.title() == page.inner_text("h1") == page.inner_text("#name") == markup
    assert page.inner_text("#note") == f"{markup}\nmore"
    assert (page.locator("i").count(), page.locator("script").count()) == (0, 1)


def test_weights_are_identified_only_by_hash(open_report, labelled_clip, tmp_path):
    weights_file = tmp_path / "Jane.safetensors"
    replace(load_weights("capsule-live"), recipe={"images": ["Jane"]}).save(weights_file)
    for weights, expected_origin in ((None, "shipped"), (weights_file, "retrained")):
        page = open_report(Comparison(labelled_clip, ["live"], Options("cpu", weights, 2)))
        digest = sha256(weights_path("capsule-live", weights).read_bytes()).hexdigest()
        text = page.inner_text("body")
        assert f"{digest} ({expected_origin})" in text
        assert f"napari-pcle-sr {__version__}" in text
        assert "--scale 2" in text
        assert "Jane" not in text


def test_limits_and_existing_files(simulated_recording, tmp_path, monkeypatch):
    comparison, path = Comparison(simulated_recording, METHOD_NAMES), tmp_path / "report.html"
    long_comparison = Comparison(
        replace(
            simulated_recording,
            frames=np.zeros((51, len(simulated_recording.bundle))),
            reference=None,
        )
    )
    with pytest.raises(InputError, match="limit of 50"):
        save_report(long_comparison, path, range(51))
    monkeypatch.setattr("napari_pcle_sr.report.page.MAX_PAGE_BYTES", 1000)
    with pytest.raises(InputError, match="fewer frames"):
        save_report(comparison, path)
    assert not list(tmp_path.iterdir())
    path.write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        save_report(comparison, path)
