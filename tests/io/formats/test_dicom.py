import logging
import warnings
from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset, FileMetaDataset, dcmread, uid
from pydicom.encaps import encapsulate

from napari_pcle_sr import InputError, open_recording, open_video, save
from napari_pcle_sr.batch.planning import plan_conversions
from napari_pcle_sr.io.sequences import open_frames

PATIENT = "DOE^JANE"
RNG = np.random.default_rng(0)
RGB = RNG.integers(0, 256, (3, 3, 4, 3), np.uint8).repeat(8, 1).repeat(8, 2)
GREY = RNG.integers(0, 2**12, (3, 24, 32), np.uint16)
YBR = np.stack([Image.fromarray(frame).convert("YCbCr") for frame in RGB])


def write_dicom(path, frames, syntax=uid.ExplicitVRLittleEndian, data=None, **attributes):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    is_colour = frames.ndim == 4
    defaults = {
        "SOPClassUID": uid.VLEndoscopicImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "PatientName": PATIENT,
        "SeriesInstanceUID": "1.2.3",
        "NumberOfFrames": len(frames),
        "Rows": frames.shape[1],
        "Columns": frames.shape[2],
        "SamplesPerPixel": 3 if is_colour else 1,
        "PhotometricInterpretation": "RGB" if is_colour else "MONOCHROME2",
        "PlanarConfiguration": 0,
        "BitsAllocated": 8 * frames.itemsize,
        "BitsStored": 8 if frames.itemsize == 1 else 12,
        "PixelRepresentation": int(frames.dtype.kind == "i"),
        "PixelData": frames.tobytes() if data is None else data,
    }
    dataset.update(defaults | attributes)
    dataset.save_as(path, enforce_file_format=True)
    return path


def read_frames(path):
    return np.array(list(open_frames(path)))


@pytest.mark.parametrize(
    "frames", [RGB, GREY, GREY[:1], GREY.astype(np.int16) - 2048], ids=range(4)
)
@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, "rle"])
def test_native_and_rle_keep_their_values(tmp_path, frames, syntax):
    path = tmp_path / "IM0001"
    if syntax == "rle":
        dataset = dcmread(write_dicom(path, frames))
        dataset.compress(uid.RLELossless)
        dataset.save_as(path)
    else:
        stored = frames if syntax.is_little_endian else frames.byteswap()
        write_dicom(path, frames, syntax, stored.tobytes())
    assert open_frames(path).dtype == frames.dtype
    assert np.array_equal(read_frames(path), frames)


def encode_lossless_jpeg(frame):
    colour_space = "RGB" if frame.ndim == 3 else None
    return imagecodecs.jpeg8_encode(
        frame,
        lossless=True,
        bitspersample=8 if frame.itemsize == 1 else 12,
        colorspace=colour_space,
        outcolorspace=colour_space,
    )


def encode_baseline_jpeg(frame, **options):
    Image.fromarray(frame).save(buffer := BytesIO(), "JPEG", quality=98, subsampling=0, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("frames", [RGB, GREY], ids=["rgb", "grey"])
@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLosslessSV1, encode_lossless_jpeg),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="J2K")),
        (uid.HTJ2KLossless, lambda frame: imagecodecs.htj2k_encode(frame, reversible=True)),
    ],
)
def test_lossless_jpeg_family_keeps_its_values(tmp_path, frames, syntax, encode):
    data = encapsulate([bytes(encode(frame)) for frame in frames], 3, has_bot=False)
    path = write_dicom(tmp_path / "a.dcm", frames, syntax, data)
    assert np.array_equal(read_frames(path), frames)


@pytest.mark.parametrize(
    ("photometric", "keep_rgb"), [("YBR_FULL_422", False), ("RGB", False), ("RGB", True)]
)
def test_baseline_jpeg_gives_rgb(tmp_path, photometric, keep_rgb):
    data = encapsulate([encode_baseline_jpeg(frame, keep_rgb=keep_rgb) for frame in RGB])
    path = write_dicom(
        tmp_path / "a.dcm", RGB, uid.JPEGBaseline8Bit, data, PhotometricInterpretation=photometric
    )
    assert np.abs(read_frames(path) - RGB.astype(int)).max() <= 3
    path.write_bytes(path.read_bytes().replace(b"OB\0\0\xff", b"\xff"))  # implicit VR
    assert np.abs(read_frames(path) - RGB.astype(int)).max() <= 3


@pytest.mark.parametrize(
    ("photometric", "is_planar", "stored"),
    [
        ("RGB", 1, np.moveaxis(RGB, -1, 1)),
        ("YBR_FULL", 0, YBR),
        ("YBR_FULL", 1, np.moveaxis(YBR, -1, 1)),
        ("YBR_FULL_422", 0, YBR.reshape(-1, 6)[:, [0, 3, 1, 2]]),
    ],
    ids=range(4),
)
def test_colour_layouts_give_rgb(tmp_path, photometric, is_planar, stored):
    attributes = {"PhotometricInterpretation": photometric, "PlanarConfiguration": is_planar}
    path = write_dicom(tmp_path / "a.dcm", RGB, data=stored.tobytes(), **attributes)
    assert np.abs(read_frames(path) - RGB.astype(int)).max() <= 3


@pytest.mark.parametrize("multiplier", [256, 257])
def test_palette_gives_its_colours(tmp_path, multiplier):
    palette, indices = RNG.integers(0, 256, (256, 3), np.uint16), RGB[..., 0]
    attributes = {"PhotometricInterpretation": "PALETTE COLOR"}
    for colour, table in zip(("Red", "Green", "Blue"), palette.T * multiplier, strict=True):
        attributes[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        attributes[f"{colour}PaletteColorLookupTableData"] = table.tobytes()
    path = write_dicom(tmp_path / "a.dcm", indices, **attributes)
    assert np.array_equal(read_frames(path), palette[indices])


def test_monochrome1_is_inverted_within_its_stored_bits(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", GREY | 2**15, PhotometricInterpretation="MONOCHROME1")
    assert np.array_equal(read_frames(path), 4095 - GREY)


@pytest.mark.parametrize(
    ("attributes", "times"),
    [
        ({"FrameTime": 80, "CineRate": 12}, [0, 0.08, 0.16]),
        ({"FrameTimeVector": [0, 50, 200]}, [0, 0.05, 0.25]),
        ({"FrameTime": None, "CineRate": 10}, [0, 0.1, 0.2]),
    ],
)
def test_frame_times_and_pixel_spacing_are_read(tmp_path, attributes, times):
    path = write_dicom(tmp_path / "a.dcm", GREY, PixelSpacing=[0.0005, 0.0005], **attributes)
    recording = open_recording(path, kind="pcle")
    assert [*recording.times, recording.pixel_size] == pytest.approx([*times, 0.5])


def test_non_square_pixels_are_resampled(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", RGB, PixelSpacing=[0.002, 0.001])
    recording = open_recording(path, kind="capsule")
    assert (recording.frames.shape, recording.pixel_size) == ((3, 48, 32, 3), 1)
    assert np.array_equal(recording.frames[2][8::16], RGB[2, 4::8])


@pytest.mark.parametrize(
    ("name", "codec", "syntax", "options"),
    [
        ("a.m2v", "mpeg2video", uid.MPEG2MPML, {"bf": "2"}),
        ("a.mpg", "mpeg2video", uid.MPEG2MPML, {"bf": "2"}),
        ("a.mp4", "libx264", uid.MPEG4HP41F, {}),
        ("a.ts", "libx264", uid.MPEG4HP41, {}),
        ("a.mp4", "libx265", uid.HEVCMP51, {"x265-params": "log-level=none"}),
    ],
)
def test_video_has_exact_random_access(tmp_path, encode_video, name, codec, syntax, options):
    image = RGB[0].repeat(3, 0).repeat(3, 1)
    frames = np.stack([np.roll(image, 2 * index, 1) for index in range(40)])
    video_path = encode_video(name, frames, codec, g="8", **options)
    expected = list(open_video(video_path))
    data = encapsulate([video_path.read_bytes()], 5, has_bot=False)
    path = write_dicom(tmp_path / "a.dcm", frames, syntax, data, FrameTime=50)
    recording = open_recording(path, kind="capsule")
    assert recording.times == pytest.approx(np.arange(40) * 0.05)
    assert plan_conversions([path], tmp_path / "output")[0].output.name == "a.mp4"
    for index in (39, 24, 15, 0):
        assert np.array_equal(open_frames(path)[index], expected[index])


def write_series(directory, names, **attributes):
    return [
        write_dicom(directory / name, RGB[[index]], InstanceNumber=index + 9, **attributes)
        for index, name in enumerate(names)
    ]


def test_series_is_ordered_by_instance_number(tmp_path):
    paths = write_series(tmp_path, ["1.2.840.7", "1.2.840.5", "IM6"])
    write_dicom(tmp_path / "DICOMDIR", GREY, SOPClassUID=uid.MediaStorageDirectoryStorage)
    for source in (tmp_path, paths[::-1]):
        assert np.array_equal(list(open_recording(source, kind="capsule").frames), RGB)


@pytest.mark.parametrize("change", [{"SeriesInstanceUID": "1.2.4"}, {"PatientName": "ROE^JIM"}])
def test_different_series_or_patients_are_never_joined(tmp_path, change):
    first = write_series(tmp_path, ["IM1", "IM3", "IM5"])
    second = write_series(tmp_path, ["IM2", "IM4"], **change)
    for source in (tmp_path, first + second):
        with pytest.raises(InputError, match="hold 2 recordings"):
            open_recording(source)
    jobs = plan_conversions([tmp_path], tmp_path / "output")
    assert [job.files for job in jobs] == [tuple(first), tuple(second)]


def test_clips_named_by_uid_get_their_own_outputs(tmp_path):
    for name in ("1.2.5", "1.2.6"):
        write_dicom(tmp_path / name, RGB)
    jobs = plan_conversions([tmp_path], tmp_path / "output")
    assert [job.output.name for job in jobs] == ["1.2.5.tif", "1.2.6.tif"]


@pytest.mark.parametrize("is_compressed", [False, True])
def test_truncated_file_opens_complete_frames(tmp_path, is_compressed):
    data = encapsulate([bytes(encode_lossless_jpeg(frame)) for frame in GREY], 2)
    arguments = (uid.JPEGLosslessSV1, data) if is_compressed else ()
    content = (path := write_dicom(tmp_path / "a.dcm", GREY, *arguments)).read_bytes()
    path.write_bytes(content[:-900])
    recording = open_recording(path, kind="pcle")
    assert np.array_equal(list(recording.frames), GREY[:2])
    assert "cut short" in recording.notes[0]
    path.write_bytes(content[:900])
    with pytest.raises(InputError, match=r"^a\.dcm.* cut short, with no complete frame"):
        open_recording(path)


def test_unknown_transfer_syntax_and_other_objects_are_named(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", GREY)
    path.write_bytes(path.read_bytes().replace(b"10008.1.2.1\0", b"10008.1.9.9\0"))
    with pytest.raises(InputError, match=r"transfer syntax 1\.2\.840\.10008\.1\.9\.9 is not"):
        open_recording(path)
    write_dicom(path, GREY, SOPClassUID=uid.EncapsulatedPDFStorage)
    with pytest.raises(InputError, match="holds no image; its DICOM class is Encapsulated PDF"):
        open_recording(path)


def test_identifiers_reach_no_field_warning_log_or_output(tmp_path, caplog, capfd):
    path = write_dicom(tmp_path / "a.dcm", GREY, SeriesInstanceUID="1.22.333", FrameTime="40.00000")
    for value in (b"1.22.333", b"40.00000"):  # pydicom quotes an invalid value
        path.write_bytes(path.read_bytes().replace(value, PATIENT.encode()))
    with pytest.warns(UserWarning, match="DOE"):
        assert dcmread(path).SeriesInstanceUID
    caplog.clear()
    with caplog.at_level(logging.DEBUG), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        recording = open_recording(path, kind="pcle")
        output = save(recording.frames, tmp_path / "b.tif").read_bytes()
    messages = [str(warning.message) for warning in caught]
    assert "DOE^" not in repr([vars(recording), messages, caplog.text, capfd.readouterr(), output])


@pytest.mark.parametrize("is_compressed", [False, True])
@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.integers(128, 900), st.integers(0, 6), st.binary(max_size=6))
def test_corruption_gives_frames_or_one_sentence(
    tmp_path_factory, is_compressed, start, deleted_count, inserted
):
    path = tmp_path_factory.getbasetemp() / "corrupt.dcm"
    data = encapsulate([encode_baseline_jpeg(frame) for frame in RGB])
    arguments = (uid.JPEGBaseline8Bit, data) if is_compressed else ()
    content = write_dicom(path, RGB, *arguments, SOPInstanceUID="1.2", FrameTime=40).read_bytes()
    path.write_bytes(content[:start] + inserted + content[start + deleted_count :])
    try:
        outcome = read_frames(path)
    except InputError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert outcome.startswith("corrupt.dcm")
        assert "DOE" not in outcome
    else:
        assert outcome.ndim in (3, 4)
