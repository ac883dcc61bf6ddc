import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_pcle_sr import InputError, open_recording
from napari_pcle_sr.batch.planning import plan_conversions


def write_frames(directory, stems):
    """Write one image per stem, with its index as its grey level."""
    paths = [directory / f"{stem}.png" for stem in stems]
    for index, path in enumerate(paths):
        Image.fromarray(np.full((16, 16), index, np.uint8)).save(path)
    return paths


@pytest.mark.parametrize(
    "stems",
    [
        "t_10-00-57 t_10-00-58 t_10-00-59 t_10-01-00 t_10-01-01",
        "23.59.58 23.59.59 00.00.00 00.00.01",
        "10h59m59.25 10h59m59.5 10h59m59.75 11h00m00 11h00m00.25",
        "a_20241231_235959_800 a_20241231_235959_900 a_20250101_000000_000",
        "2024-01-31T10-00-59_1 2024-01-31T10-00-59_2 2024-01-31T10-01-00_1",
        "f9_10-00-59 f10_10-01-00 f11_10-01-01",
        "t0s t0.25s t0.5s t0.75s t1s t1.25s",
        "9.900 9.950 10.000 10.050",
        "0,125 0,25 0,375 0,5",
        "1.1 1.2 1.9 1.10 1.11",
        "9_cam0 10_cam0 11_cam0",
    ],
)
def test_frames_open_in_time_order(tmp_path, stems):
    paths = write_frames(tmp_path, stems.split())
    for source in (tmp_path, paths[::-1]):
        frames = open_recording(source, kind="pcle").frames
        assert [frame[0, 0] for frame in frames] == list(range(len(paths)))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("doe_1 doe_2", "roe_1 roe_2"),
        ("doe_1 doe_2 doe_3 doe_4", "roe_1"),
        ("p1_001 p1_002 p1_003", "p2_004 p2_005"),
        ("1.001 1.002 1.003", "2.001 2.002"),
        ("p1_10-00-57 p1_10-00-59", "p2_10-00-58 p2_10-01-00"),
        ("10-00-57 10-00-58 10-00-59", "11-30-00 11-30-01"),
        ("10-00-00_1 10-00-00_2 10-00-00_3", "10-20-00_1 10-20-00_2"),
        ("doe", "roe"),
        ("20240131_100057", "20240201_143000"),
    ],
)
def test_two_recordings_in_one_directory_stay_apart(tmp_path, first, second):
    recordings = [tuple(write_frames(tmp_path, stems.split())) for stems in (first, second)]
    with pytest.raises(InputError, match="holds 2 recordings; select the files of one"):
        open_recording(tmp_path)
    assert [job.files for job in plan_conversions([tmp_path], tmp_path / "output")] == recordings


@pytest.mark.parametrize(
    "stems",
    [
        "still_09-12-03 still_09-55-41 still_10-40-17",
        "case1_20240131_100057 case2_20240201_091500 case3_20240202_143000",
    ],
)
def test_stills_taken_minutes_apart_are_not_a_clip(tmp_path, stems):
    paths = write_frames(tmp_path, stems.split())
    with pytest.raises(InputError, match="holds 3 recordings"):
        open_recording(tmp_path)
    jobs = plan_conversions([tmp_path], tmp_path / "output")
    assert [job.files for job in jobs] == [(path,) for path in paths]
    assert len(open_recording(paths, kind="pcle")) == 3


def test_multi_file_ome_tiff_is_one_recording(tmp_path):
    frames = np.arange(4, dtype=np.uint8).reshape(2, 2, 1, 1) + np.zeros((16, 16), np.uint8)
    planes = "".join(
        f'<TiffData FirstT="{2 * index}" PlaneCount="2">'
        f'<UUID FileName="run{index}.ome.tif">urn:uuid:{index}</UUID></TiffData>'
        for index in range(2)
    )
    for index, stack in enumerate(frames):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{index}"><Image ID="Image:0"><Pixels'
            ' DimensionOrder="XYTCZ" Type="uint8" SizeX="16" SizeY="16" SizeT="4" SizeC="1"'
            f' SizeZ="1">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"run{index}.ome.tif", stack, description=xml, metadata=None)
    assert [frame[0, 0] for frame in open_recording(tmp_path, kind="pcle").frames] == [0, 1, 2, 3]
