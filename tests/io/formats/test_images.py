import os

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_pcle_sr import InputError, Kind, as_recording, open_recording, samples, with_reference
from napari_pcle_sr.fibre.layouts import generate_layout
from napari_pcle_sr.io.readers import list_suffixes
from napari_pcle_sr.io.sequences import open_frames
from napari_pcle_sr.simulation.fibre import render_camera_frame

RNG = np.random.default_rng(0)
GREY = RNG.integers(0, 2**16, (5, 24, 32), np.uint16)
RGB = RNG.integers(0, 256, (5, 24, 32, 3), np.uint8)


def write_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)
    return path


@pytest.fixture(scope="module")
def flat():
    bundle = generate_layout(400, 64)
    return (200 * render_camera_frame(np.ones(len(bundle), np.float32), bundle)).astype(np.uint8)


@pytest.mark.parametrize("frames", [GREY, GREY[:3], GREY[:1], RGB], ids=["5", "3", "1", "rgb"])
@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "lzw"}, {"byteorder": ">"}, {"metadata": None}, {"imagej": True}],
)
def test_tiff_stacks(tmp_path, frames, options):
    if "imagej" in options:
        options = options | {"metadata": {"axes": "TYXS"[: frames.ndim]}}
    colour = "rgb" if frames.ndim == 4 else "minisblack"
    tifffile.imwrite(tmp_path / "a.tif", frames, photometric=colour, **options)
    assert np.array_equal(list(open_frames(tmp_path / "a.tif")), frames)


def test_imagej_gives_pixel_size_and_timing(tmp_path):
    metadata = {"axes": "TYX", "unit": "um", "finterval": 0.25}
    tifffile.imwrite(tmp_path / "a.tif", GREY, imagej=True, resolution=(2, 2), metadata=metadata)
    recording = open_recording(tmp_path / "a.tif")
    assert (recording.pixel_size, recording.times[-1]) == (0.5, 1)


@pytest.mark.parametrize(
    "options", [{}, {"compression": "zlib"}, {"compression": "zlib", "metadata": None}]
)
def test_truncated_stack_opens_complete_frames_without_logging(tmp_path, caplog, options):
    tifffile.imwrite(path := tmp_path / "a.tif", GREY, **options)
    with tifffile.TiffFile(path) as tiff:
        ends = np.array([page.dataoffsets[0] + page.databytecounts[0] for page in tiff.pages])
    data = path.read_bytes()
    for length in range(ends[0], ends[-1], 97):
        path.write_bytes(data[:length])
        recording = open_recording(path, kind="pcle")
        assert np.array_equal(list(recording.frames), GREY[ends <= length])
        assert "cut short" in recording.notes[0]
    assert not caplog.records


def test_images_keep_bit_depth_and_drop_redundant_channels(tmp_path):
    image_16_bit = np.stack(GREY[:3], -1)
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(image_16_bit))
    assert np.array_equal(open_frames(tmp_path / "deep.png")[0], image_16_bit)
    grey = RGB[0, ..., 0]
    write_image(tmp_path / "rgba.tif", np.dstack([grey, grey, grey, 0 * grey + 255]))
    assert np.array_equal(open_frames(tmp_path / "rgba.tif")[0], grey)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.gif", "a.bmp"])
def test_a_palette_gives_its_colours(tmp_path, name):
    (image := Image.fromarray(RGB[0]).quantize(16)).save(tmp_path / name)
    assert np.array_equal(open_frames(tmp_path / name)[0], image.convert("RGB"))


def test_kind_is_inferred(flat):
    smooth = np.add.outer(np.arange(64), np.arange(64)).astype(np.uint8)
    with_logo = np.dstack([smooth] * 3)
    with_logo[:12, :12] = 255, 120, 0
    assert as_recording(flat).kind is Kind.RAW
    for image in (smooth, with_logo, smooth[..., None] * np.uint8([0, 2, 0])):
        assert as_recording(image).kind is Kind.PCLE
    assert as_recording(smooth[..., None] * np.uint8([2, 1, 1])).kind is Kind.CAPSULE
    assert as_recording(smooth, kind="capsule").kind is Kind.CAPSULE


def test_directory_is_sorted_numerically_and_skips_unrelated_files(tmp_path):
    for number, frame in zip((8, 9, 10, 11, 100), RGB, strict=True):
        write_image(tmp_path / f"3fa9_{number}.{'PNG' if number == 9 else 'png'}", frame)
    write_image(tmp_path / "overview.jpg", RGB[0, :9])
    for name in ("._3fa9_8.png", ".DS_Store", "Thumbs.db", "notes.txt", "labels.csv"):
        (tmp_path / name).write_text("frame,finding,x1,y1,x2,y2\n8,ulcer,3,4,9,9\n")
    recording = open_recording(tmp_path)
    assert np.array_equal(list(recording.frames), RGB)
    assert recording.notes == ("Images outside the numbered sequence are skipped: 1.",)


def test_directory_with_image_and_signals_is_ambiguous(tmp_path):
    write_image(tmp_path / "preview.png", RGB[0])
    (tmp_path / "run.csv").write_text("x,y,signal\n0,0,1\n0,1,2\n1,0,3\n")
    with pytest.raises(InputError, match="holds 2 recordings"):
        open_recording(tmp_path)


def test_error_names_the_mismatched_frame(tmp_path):
    for number, frame in enumerate(RGB):
        write_image(tmp_path / f"{number}.png", frame[:9] if number == 1 else frame)
    with pytest.raises(InputError, match=r"1\.png differs from 0\.png"):
        list(open_recording(tmp_path).frames)


def test_truncated_last_image_is_skipped(tmp_path):
    *_, last = (write_image(tmp_path / f"{number}.png", frame) for number, frame in enumerate(RGB))
    last.write_bytes(last.read_bytes()[:900])
    recording = open_recording(tmp_path)
    assert np.array_equal(list(recording.frames), RGB[:-1])
    assert recording.notes[0].startswith("4.png is damaged, cut short")
    with pytest.raises(InputError, match=r"5\.png does not exist"):
        open_recording([tmp_path / "0.png", tmp_path / "5.png"])


@pytest.mark.skipif(os.name == "nt", reason="Windows limits paths unless told not to")
def test_long_and_non_ascii_paths(tmp_path):
    directory = tmp_path.joinpath(*["Étude 胶囊 " * 10] * 8)
    assert len(open_recording(write_image(directory / f"{'é' * 120}.png", RGB[0]))) == 1


def test_raw_frames_find_their_flat_field_and_dark_frame(tmp_path, flat):
    write_image(tmp_path / "Background.tif", flat)
    write_image(tmp_path / "dark.tif", 0 * flat)
    for number in (1, 2):
        write_image(tmp_path / "frames" / f"{number}.tif", flat // (2 * number))
    for path in (tmp_path, tmp_path / "frames"):
        recording = open_recording(path)
        assert recording.notes == ("Calibrated on Background.tif, less dark.tif.",)
        assert np.median(recording.signals[1] / recording.signals[0]) == pytest.approx(0.5, 0.03)
        assert tmp_path / "dark.tif" in recording.sources


def test_missing_flat_field_adds_a_note(tmp_path, flat):
    recording = open_recording(write_image(tmp_path / "frame.tif", flat))
    assert recording.notes[0].startswith("No flat field")
    assert not recording.calibration.has_gains


def test_a_bad_flat_field_is_named(tmp_path, flat):
    frame = write_image(tmp_path / "frame.tif", flat)
    with pytest.raises(InputError, match=r"^frame\.tif: The frames are .* but small\.tif is"):
        open_recording(frame, flat=write_image(tmp_path / "small.tif", flat[:-8]))
    with pytest.raises(InputError, match=r"^blank\.tif: .*cores"):
        open_recording(frame, flat=write_image(tmp_path / "blank.tif", 0 * flat + 99))


def test_a_reference_in_counts_is_put_in_the_units_of_the_data(tmp_path, fibre_recording):
    path = write_image(tmp_path / "reference.png", np.full((48, 48), 153, np.uint8))
    recording = with_reference(fibre_recording, path)
    assert recording.reference[0] == pytest.approx(0.6)
    assert (recording.reference_name, recording.sources) == ("reference.png", (path,))


@pytest.mark.parametrize("suffix", list_suffixes())
@pytest.mark.parametrize("content", [b"", RNG.bytes(3000)], ids=["empty", "noise"])
def test_unreadable_file_of_any_type_raises_input_error(tmp_path, capfd, suffix, content):
    (path := tmp_path / f"bad{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=f"^bad{suffix}" + ("" if content else " is empty")):
        open_recording(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("study.gvi", "closed study file; export a clip"), ("study.xyz", "not a supported type")],
)
def test_unsupported_file_error_suggests_export(tmp_path, name, cause):
    (tmp_path / name).write_bytes(b"closed")
    with pytest.raises(InputError, match=f"^{name} is .*{cause}"):
        open_recording(tmp_path / name)


def test_missing_files_and_empty_directories(tmp_path):
    with pytest.raises(InputError, match=r"gone\.tif does not exist"):
        open_recording(tmp_path / "gone.tif")
    with pytest.raises(InputError, match="holds no recording"):
        open_recording(tmp_path)


@pytest.mark.parametrize("name", ["big.pgm", "big.tif"])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, name):
    (tmp_path / "big.pgm").write_bytes(b"P5 9000 9000 255\n\0")
    tifffile.imwrite(tmp_path / "big.tif", shape=(9000, 9000), dtype="u1")
    with pytest.raises(InputError, match="9000 x 9000 is over the limit"):
        open_recording(tmp_path / name)


def test_miniswhite_tiff_is_inverted(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", GREY, photometric="miniswhite")
    np.testing.assert_array_equal(open_frames(tmp_path / "a.tif")[2], 65535 - GREY[2])


@pytest.mark.parametrize("times", [2, 3, 4])
def test_repeated_pixels_are_not_a_core_pattern(times):
    image = np.uint8(255 * samples.tissue()[:200, :200]).repeat(times, 0).repeat(times, 1)
    assert as_recording(image).kind is Kind.PCLE


@pytest.mark.parametrize("convert", [lambda x: x / 255, lambda x: x * np.uint16(257)])
def test_a_reference_in_other_units_is_refused(convert):
    with pytest.raises(InputError, match="in the same units"):
        with_reference(as_recording(RGB, kind="capsule"), convert(RGB))


def test_grey_reference_is_expanded_for_rgb_frames():
    recording = as_recording(RGB[..., :1].repeat(3, -1), kind="capsule")
    np.testing.assert_array_equal(
        with_reference(recording, RGB[..., 0]).reference[1], recording.frames[1]
    )
