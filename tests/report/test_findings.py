"""Findings in the report, in a real browser."""

import pytest

import napari_pcle_sr as sr
from napari_pcle_sr import Drawing, Finding

MARKUP = '<img src=x onerror="document.title=1"></td><script>alert(1)</script>{{ 7*7 }} &amp;'


@pytest.fixture
def review(clip_directory):
    review = sr.Review(clip_directory / "clip1.mp4")
    line = Drawing(shape="line", start=(31.5, 31.5), end=(31.5, 95.5))
    circle = Drawing(shape="circle", start=(64, 64), end=(64, 80))
    review.set_finding(Finding(frame=6, note=MARKUP, drawings=[line, circle]))
    review.set_finding(Finding(frame=0, mosaic_last_frame=11, drawings=[line]))
    return review


@pytest.fixture
def open_report(chromium, tmp_path):
    def save_and_open(review, **options):
        path = sr.ReviewExporter(review, "live").save_report(tmp_path / "report.html", **options)
        (page := chromium.new_page(offline=True)).goto(path.as_uri())
        return page

    return save_and_open


def test_notes_stay_text_and_names_stay_out(review, open_report):
    page = open_report(review, title=MARKUP)
    assert page.title() == page.inner_text("h1") == MARKUP
    assert page.locator(".note").all_inner_texts() == ["", MARKUP, MARKUP]
    assert page.locator("script").count() == 1
    assert page.locator("td.measurements").all_inner_texts() == ["64.0 px"] * 2
    assert page.locator("#frame-6 figcaption b").all_inner_texts() == ["Original", "Enhanced"]
    assert not page.locator(".scale-bar").count()
    assert "clip1" not in page.content()


def test_drawings_agree_with_the_images_and_the_scale_bars(review, open_report):
    review.set_pixel_size(1.25)
    page = open_report(review)
    assert page.locator("svg text").all_text_contents() == ["80.0 µm"] * 3

    def measure_element(selector):
        return page.locator(selector).first.evaluate("e => e.getBoundingClientRect().toJSON()")

    for section in ("#frame-6", "#mosaic-0-11"):
        bar_um = float(page.inner_text(f"{section} .scale-bar").split()[0])
        line, bar = (measure_element(f"{section} {name}") for name in ("polyline", ".scale-bar"))
        assert line["width"] / bar["width"] * bar_um == pytest.approx(80, rel=0.01)
    image, line = measure_element("#frame-6 img"), measure_element("#frame-6 polyline")
    for side in ("left", "top"):
        assert line[side] - image[side] == pytest.approx(image["width"] / 4, abs=1.5)


def test_finding_beyond_the_recording_is_refused(simulated_recording, tmp_path):
    with pytest.raises(sr.InputError, match="no frame 6"):
        sr.save_report(
            sr.Comparison(simulated_recording), tmp_path / "a.html", findings=[Finding(frame=6)]
        )
