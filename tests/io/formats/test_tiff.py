import uuid

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import napari_pcle_sr as sr
from napari_pcle_sr.core.channels import Channel
from napari_pcle_sr.io.formats.tiff import writer
from napari_pcle_sr.io.load import is_readable

RNG = np.random.default_rng(0)
STACK = RNG.integers(0, 4096, (5, 3, 2, 24, 32), np.uint16)  # TZCYX
GREY = STACK[:, 0, 0]
RGB = RNG.integers(0, 256, (24, 32, 3), np.uint8)
CHANNELS = (Channel("GCaMP <µ> & {0}", (0, 255, 0)), Channel("=tdTomato", (255, 10, 0)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def open_images(path, **options):
    return sr.open_recording(path, kind="pcle", **options)


def read_frames(path, **options):
    return np.array(list(open_images(path, **options).frames))


def write_pages(path, pages, **options):
    with tifffile.TiffWriter(path) as tiff:
        for page in pages:
            tiff.write(page, **options)


@pytest.mark.parametrize("channel_count", [2, 3, 4, 7])
@pytest.mark.parametrize("flavour", [{"imagej": True}, {"ome": True}, {"compression": "zlib"}])
def test_equal_channels_are_neither_colour_nor_grey(path, channel_count, flavour):
    stack = GREY[:, None].repeat(channel_count, 1)
    tifffile.imwrite(path, stack, photometric="minisblack", metadata={"axes": "TCYX"}, **flavour)
    recording = open_images(path)
    assert len(recording.channels) == channel_count
    assert not recording.is_rgb
    np.testing.assert_array_equal(list(recording.frames), np.moveaxis(stack, 1, -1))


@pytest.mark.parametrize("axes", ["TZCYX", "CZTYX", "ZTCYX"])
def test_ome_plane_is_selected_in_any_dimension_order(path, axes):
    stack = STACK.transpose(["TZCYX".index(axis) for axis in axes])
    tifffile.imwrite(path, stack, ome=True, photometric="minisblack", metadata={"axes": axes})
    np.testing.assert_array_equal(read_frames(path, plane=2), np.moveaxis(STACK[:, 2], 1, -1))
    with pytest.raises(sr.InputError, match="3 Z planes; set plane"):
        open_images(path)
    with pytest.raises(sr.InputError, match="plane must be less than the 3"):
        open_images(path, plane=3)


@pytest.mark.parametrize("flavour", ["imagej", "ome"])
def test_z_stack_is_not_taken_as_time(path, flavour):
    tifffile.imwrite(path, GREY, metadata={"axes": "ZYX"}, **{flavour: True})
    with pytest.raises(sr.InputError, match=r"--plane.*--axes\) to TYX"):
        open_images(path)
    assert is_readable(path)
    np.testing.assert_array_equal(read_frames(path, axes="tyx"), GREY)
    np.testing.assert_array_equal(read_frames(path, plane=1), GREY[1:2])


@pytest.mark.parametrize("metadata", [{"hyperstack": False}, {"finterval": 0.1}])
def test_imagej_slices_are_time_in_a_plain_or_timed_stack(path, metadata):
    tifffile.imwrite(path, GREY, imagej=True, metadata={"axes": "ZYX", **metadata})
    np.testing.assert_array_equal(read_frames(path), GREY)


@pytest.mark.parametrize("frame_count", [3, 4])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_unlabelled_planes_need_axes(path, frame_count, dtype):
    frames = GREY[:frame_count].astype(dtype)
    tifffile.imwrite(path, frames, photometric="rgb", planarconfig="separate")
    with pytest.raises(sr.InputError, match="TYX, CYX or SYX"):
        open_images(path)
    np.testing.assert_array_equal(read_frames(path, axes="TYX"), frames)
    assert len(open_images(path, axes="CYX").channels) == frame_count
    assert open_images(path, axes="SYX").is_rgb


def test_unlabelled_4d_stack_needs_axes(path):
    tifffile.imwrite(path, STACK[:, 0])
    with pytest.raises(sr.InputError, match="ambiguous; set axes"):
        open_images(path)
    with pytest.raises(sr.InputError, match="one letter for each axis"):
        open_images(path, axes="TYX")
    np.testing.assert_array_equal(read_frames(path, axes="TCYX"), np.moveaxis(STACK[:, 0], 1, -1))


@pytest.mark.parametrize("channel_count", [2, 4])
def test_unlabelled_array_with_channels_last(path, channel_count):
    frames = RNG.integers(0, 4096, (5, 24, 32, channel_count), np.uint16)
    tifffile.imwrite(path, frames)
    assert len(open_images(path).channels) == channel_count
    np.testing.assert_array_equal(read_frames(path), frames)


@pytest.mark.parametrize("options", [{"metadata": None}, {}])
@pytest.mark.parametrize("position", [0, 5])
def test_thumbnail_is_skipped(path, options, position):
    write_pages(path, [*GREY[:position], GREY[0, ::2, ::2], *GREY[position:]], **options)
    np.testing.assert_array_equal(read_frames(path), GREY)


@pytest.mark.parametrize("options", [{"metadata": None}, {}])
@pytest.mark.parametrize(
    "change", [lambda page: page[:20], np.float32, lambda page: page[::2, ::2]]
)
def test_pages_that_change_need_a_series(path, options, change):
    write_pages(path, [*GREY[:3], *map(change, GREY[3:])], **options)
    with pytest.raises(sr.InputError, match=r"holds 2 series .*--series"):
        open_images(path)
    np.testing.assert_array_equal(read_frames(path, series=1), list(map(change, GREY[3:])))


def test_ome_series_have_their_own_metadata(path):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for index in range(2):
            sizes = dict.fromkeys(("PhysicalSizeX", "PhysicalSizeY"), 500 * (index + 1))
            units = dict.fromkeys(("PhysicalSizeXUnit", "PhysicalSizeYUnit"), "nm")
            timing = {"TimeIncrement": 80, "TimeIncrementUnit": "ms"}
            channel = {"Name": [f"a{index}", f"b{index}"], "Color": [16711935, -16776961]}
            metadata = {"axes": "TCYX", "Channel": channel, **sizes, **units, **timing}
            tiff.write(STACK[:, index], metadata=metadata)
    with pytest.raises(sr.InputError, match="holds 2 series"):
        open_images(path)
    with pytest.raises(sr.InputError, match="series must be less than 2"):
        open_images(path, series=2)
    recording = open_images(path, series=1)
    np.testing.assert_array_equal(list(recording.frames), np.moveaxis(STACK[:, 1], 1, -1))
    assert recording.channels == (Channel("a1", (0, 255, 0)), Channel("b1", (255, 0, 0)))
    assert (recording.pixel_size, recording.times[1]) == pytest.approx((1, 0.08))


def write_multifile_ome(directory, has_companion=False):
    """Write one file per channel."""
    paths = [directory / f"run_c{index}.ome.tif" for index in range(2)]
    ids = [uuid.uuid4().urn for _ in paths]
    blocks = "".join(
        f'<TiffData FirstC="{index}" PlaneCount="5"><UUID FileName="{path.name}">{ids[index]}'
        "</UUID></TiffData>"
        for index, path in enumerate(paths)
    )
    template = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{}">{}</OME>'
    image = (
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYTZC" Type="uint16" SizeX="32"'
        f' SizeY="24" SizeZ="1" SizeC="2" SizeT="5">{blocks}</Pixels></Image>'
    )
    if has_companion:
        (directory / "run.companion.ome").write_text(template.format(uuid.uuid4().urn, image))
        image = '<BinaryOnly MetadataFile="run.companion.ome"/>'
    for index, path in enumerate(paths):
        description = '<?xml version="1.0"?>' + template.format(ids[index], image)
        tifffile.imwrite(path, STACK[:, 0, index], description=description, metadata=None)
    return paths


@pytest.mark.parametrize("has_companion", [False, True])
def test_multifile_ome_opens_from_any_file_and_protects_all(tmp_path, has_companion):
    paths = write_multifile_ome(tmp_path, has_companion)
    for source in (*paths, paths):
        np.testing.assert_array_equal(read_frames(source), np.moveaxis(STACK[:, 0], 1, -1))
    assert set(paths) <= set(open_images(paths[0]).sources)
    paths[1].unlink()
    with pytest.raises(sr.InputError, match="missing"):
        open_images(paths[0])


@pytest.mark.parametrize("flavour", [{"imagej": True}, {}, {"compression": "zlib"}])
def test_truncated_hyperstack_keeps_its_channels(path, flavour):
    tifffile.imwrite(path, STACK[:, 0], metadata={"axes": "TCYX"}, **flavour)
    with tifffile.TiffFile(path) as tiff:
        length = tiff.pages[7].dataoffsets[0] + 10
    path.write_bytes(path.read_bytes()[:length])
    np.testing.assert_array_equal(read_frames(path), np.moveaxis(STACK[:3, 0], 1, -1))
    assert "cut short" in open_images(path).notes[0]


@pytest.mark.parametrize(
    ("mode", "compression"), [("CMYK", None), ("YCbCr", None), ("YCbCr", "tiff_lzw")]
)
def test_colour_spaces_become_rgb(path, mode, compression):
    Image.fromarray(RGB).convert(mode).save(path, compression=compression)
    assert np.abs(read_frames(path)[0] - RGB.astype(int)).max() <= 3


def test_jpeg_ycbcr_is_converted_once(path):
    tifffile.imwrite(path, np.full((32, 32, 3), (200, 90, 40), np.uint8), compression="jpeg")
    assert read_frames(path)[0, 9, 9] == pytest.approx((200, 90, 40), abs=3)


def test_unsupported_colour_space_is_named(path):
    tifffile.imwrite(path, RGB, photometric="cielab")
    with pytest.raises(sr.InputError, match="CIELAB"):
        open_images(path)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_agrees_with_pillow(path, orientation):
    tifffile.imwrite(path, RGB, extratags=[(274, "H", 1, orientation, False)])
    image = Image.fromarray(RGB)
    image.getexif()[274] = orientation
    np.testing.assert_array_equal(read_frames(path)[0], ImageOps.exif_transpose(image))


def test_12_bit_miniswhite_is_inverted_within_12_bits(path):
    tifffile.imwrite(path, GREY, photometric="miniswhite", bitspersample=12)
    np.testing.assert_array_equal(read_frames(path), 4095 - GREY)


@pytest.mark.parametrize(
    ("unit", "time_unit", "expected"),
    [
        ("nm", "ms", (0.5, 0.08)),
        ("microns", "min", (500, 4800)),
        ("\\u00B5m", "sec", (500, 80)),
        ("inch", "frames", (None, None)),
    ],
)
def test_imagej_units(path, unit, time_unit, expected):
    metadata = {"axes": "TYX", "unit": unit, "finterval": 80, "tunit": time_unit}
    tifffile.imwrite(path, GREY, imagej=True, resolution=(0.002, 0.002), metadata=metadata)
    recording = open_images(path)
    interval = None if recording.times is None else recording.times[1]
    assert (recording.pixel_size, interval) == pytest.approx(expected)


@pytest.mark.parametrize("flavour", [{}, {"ome": True}])
@pytest.mark.parametrize(("resolution", "unit"), [(600 / 2.54, "centimeter"), (1200, "inch")])
def test_print_resolution_is_not_a_pixel_size(path, flavour, resolution, unit):
    tifffile.imwrite(path, GREY[0], resolution=(resolution,) * 2, resolutionunit=unit, **flavour)
    assert open_images(path).pixel_size is None


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["GFP", "RFP"] * 5, ["GFP", "RFP"]),
        (["Smith_a.lif", "Smith_b.lif"] * 5, ["Channel 1", "Channel 2"]),
        ([f"Smith {index}" for index in range(10)], ["Channel 1", "Channel 2"]),
    ],
)
def test_imagej_labels_name_channels_unless_they_name_images(path, labels, expected):
    tifffile.imwrite(path, STACK[:, 0], imagej=True, metadata={"axes": "TCYX", "Labels": labels})
    assert [channel.name for channel in open_images(path).channels] == expected


@pytest.mark.parametrize("name", ["b.tif", "b.ome.tif"])
def test_only_allow_listed_metadata_is_written(tmp_path, path, name):
    metadata = {"axes": "TYX", "Name": "Lestrade", "Description": "Lestrade"}
    tifffile.imwrite(path, GREY, ome=True, metadata=metadata)
    output_path = sr.save(sr.Result(open_images(path), "live"), tmp_path / name)
    assert b"Lestrade" not in output_path.read_bytes()
    assert f"{uuid.getnode():012x}".encode() not in output_path.read_bytes()


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
@pytest.mark.parametrize("frame_count", [1, 5])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("channel_shape", "channels"), [((), None), ((3,), None), ((2,), CHANNELS)]
)
def test_round_trip(tmp_path, name, frame_count, dtype, channel_shape, channels):
    frames = RNG.integers(0, 200, (frame_count, 24, 32, *channel_shape)).astype(dtype)
    times = np.arange(frame_count) * 0.08
    path = sr.save(frames, tmp_path / name, times=times, pixel_size=0.37, channels=channels)
    recording = open_images(path)
    np.testing.assert_array_equal(list(recording.frames), frames)
    assert (recording.channels, recording.pixel_size) == (channels, pytest.approx(0.37))
    assert frame_count == 1 or recording.times == pytest.approx(times)
    with tifffile.TiffFile(path) as tiff:
        is_imagej = name == "a.tif" and dtype not in ("int16", "float64")
        assert (tiff.is_imagej, tiff.is_ome) == (is_imagej, not is_imagej)
        assert tiff.series[0].sizes.get("T", 1) == frame_count
        assert not is_imagej or tiff.pages.first.samplesperpixel == 1 or dtype == "uint8"


def test_ome_keeps_irregular_times(tmp_path):
    times, frames = np.array([0, 0.1, 0.15, 0.9, 1]), np.moveaxis(STACK[:, 0], 1, -1)
    assert open_images(sr.save(frames, tmp_path / "a.ome.tif", times=times)).times == pytest.approx(
        times
    )


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
def test_layout_of_files_past_4_gib(tmp_path, monkeypatch, name):
    monkeypatch.setattr(writer, "MAX_CLASSIC_TIFF_BYTES", 0)
    frames = np.moveaxis(STACK[:, 0], 1, -1)
    np.testing.assert_array_equal(read_frames(path := sr.save(frames, tmp_path / name)), frames)
    with tifffile.TiffFile(path) as tiff:
        assert (tiff.is_bigtiff, len(tiff.pages)) == ((False, 1) if name == "a.tif" else (True, 10))


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
def test_newer_version_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(writer, "TIFF_VERSION", 3)
    with pytest.raises(sr.InputError, match="newer version"):
        open_images(sr.save(GREY, tmp_path / name))


def test_version_1_keeps_a_coarse_pixel_size_and_its_interval(path):
    metadata = {"axes": "TYX", "version": "0.1.0", "pixel_size_um": 30.0, "finterval": 0.5}
    tifffile.imwrite(path, GREY, software="napari-pcle-sr", metadata=metadata)
    recording = open_images(path)
    assert (recording.pixel_size, recording.times[1]) == (30, 0.5)


def test_frames_appended_one_at_a_time_are_one_series(path):
    write_pages(path, GREY)
    np.testing.assert_array_equal(read_frames(path), GREY)
    write_pages(path, STACK[:, 0], metadata={"axes": "CYX"})
    np.testing.assert_array_equal(read_frames(path), np.moveaxis(STACK[:, 0], 1, -1))
