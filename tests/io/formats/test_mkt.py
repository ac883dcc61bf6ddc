import logging
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from napari_pcle_sr import InputError, Kind, open_recording, save
from napari_pcle_sr.io.formats import mkt

PATIENT = "DOE-JANE-19570312"
FRAMES = np.random.default_rng(0).integers(-20, 4000, (4, 18, 16), np.int16)


def pack_chunk(chunk_type, body):
    return (
        b"\n<CSTA\0\0" + struct.pack(">HI", chunk_type, len(body)) + b"\0\0" + body + CHUNK_FOOTER
    )


CHUNK_FOOTER = b"\n<CEND".ljust(16, b"\0")


def create_mkt_bytes(frames=FRAMES, **changes):
    keys = {"patient_id": PATIENT, "width": 16, "height": 18, "framerate": 12.5, "fovx": 240}
    data, index = pack_chunk(9, b"unknown"), b""
    for frame in frames:
        index += struct.pack("<III", 2, len(data), frame.nbytes)
        data += pack_chunk(2, frame.astype("<i2").tobytes())
    text = "".join(f"{key}={value}\n" for key, value in (keys | changes).items())
    return data + pack_chunk(5, struct.pack("<I", len(frames)) + index + text.encode() + b"\0")


@pytest.fixture(scope="module")
def open_bytes(tmp_path_factory):
    path = tmp_path_factory.mktemp("mkt") / "clip.mkt"

    def open_bytes(data):
        path.write_bytes(data)
        return open_recording(path)

    return open_bytes


def test_frames_pixel_size_and_rate_are_read(open_bytes):
    recording = open_bytes(create_mkt_bytes())
    assert (recording.kind, recording.pixel_size, recording.notes) == (Kind.PCLE, 15, ())
    assert np.array_equal(list(recording.frames), FRAMES)
    assert recording.times == pytest.approx([0, 0.08, 0.16, 0.24])


def test_patient_id_reaches_no_field_log_or_output(open_bytes, tmp_path, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    recording = open_bytes(create_mkt_bytes(fovx=PATIENT))
    outputs = [save(recording.frames, tmp_path / name) for name in ("out.tif", "out.mp4")]
    with pytest.raises(InputError) as exception_info:
        open_bytes(create_mkt_bytes(width=17))
    outputs_and_logs = [
        vars(recording),
        exception_info.getrepr(style="native"),
        caplog.text,
        capfd.readouterr(),
    ]
    assert PATIENT not in repr([*outputs_and_logs, *(path.read_bytes() for path in outputs)])


def test_truncated_file_opens_with_a_known_frame_shape(open_bytes):
    frames = np.arange(3, dtype=np.int16)[:, None, None] + np.zeros((578, 576), np.int16)
    recording = open_bytes(create_mkt_bytes(frames)[:-5000])
    assert np.array_equal(list(recording.frames), frames[:2])
    assert "cut short" in recording.notes[0]
    assert "inferred" in recording.notes[1]
    assert (recording.pixel_size, recording.times) == (None, None)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (create_mkt_bytes(height=19), "compressed or of an unknown size"),
        (create_mkt_bytes([FRAMES[0], FRAMES[1, :9]]), "compressed or of an unknown size"),
        (create_mkt_bytes([]), "no complete frame"),
        (create_mkt_bytes().replace(b"<CEND", b"<XXXX", 2), "damaged"),
        (b"Some other program's file.", "not a Cellvizio recording"),
    ],
    ids=range(5),
)
def test_inconsistent_file_is_rejected(open_bytes, data, cause):
    with pytest.raises(InputError, match=f"^clip.mkt.*{cause}"):
        open_bytes(data)


def test_metadata_over_the_limit_is_refused(open_bytes, monkeypatch):
    monkeypatch.setattr(mkt, "MAX_METADATA_BYTES", 64)
    with pytest.raises(InputError, match="metadata is over"):
        open_bytes(create_mkt_bytes())


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.integers(0, len(create_mkt_bytes())), st.integers(0, 40), st.binary(max_size=8))
def test_corruption_gives_complete_frames_or_input_error(
    open_bytes, start, deleted_count, inserted
):
    data = create_mkt_bytes()
    try:
        outcome = open_bytes(data[:start] + inserted + data[start + deleted_count :])
    except InputError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert outcome.startswith("clip.mkt")
        assert PATIENT not in outcome
    else:
        frames = np.array(list(outcome.frames))
        assert len(frames) == len(FRAMES) or outcome.notes
        assert frames.shape[1:] == FRAMES.shape[1:]


@pytest.mark.parametrize("shape", [(96, 96), (90, 120), (120, 90), (101, 103), (576, 578)])
def test_frame_shape_is_inferred_without_an_index(open_bytes, shape):
    rng = np.random.default_rng(0)
    texture = gaussian_filter(rng.normal(0, 1000, (2, *shape)), (0, 2, 2))
    frames = np.int16(1000 + texture + rng.normal(0, 60, texture.shape))
    recording = open_bytes(b"".join(pack_chunk(2, frame.tobytes()) for frame in frames))
    assert np.array_equal(list(recording.frames), frames)


def test_noise_without_an_index_is_refused(open_bytes):
    noise = np.random.default_rng(0).integers(0, 999, 96 * 96, np.int16)
    with pytest.raises(InputError, match="of an unknown size"):
        open_bytes(pack_chunk(2, noise.tobytes()))
