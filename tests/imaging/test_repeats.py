import io

import av
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage import data

from napari_pcle_sr.core.frames import LazyFrames
from napari_pcle_sr.imaging.repeats import RepeatDetector, StreamRepeatDetector
from napari_pcle_sr.methods.deduplication import deduplicate_repeats

FRAME_SIZE = 96
SCENE = gaussian_filter(data.immunohistochemistry()[..., 0], 1)
FINE_QUANTISER = {"qmin": "1", "qmax": "1"}
FOV_MASK = np.ones((FRAME_SIZE, FRAME_SIZE), bool)


def create_panning_frames(frame_count):
    return np.stack([SCENE[5 * i :, 3 * i :][:FRAME_SIZE, :FRAME_SIZE] for i in range(frame_count)])


def encode_and_decode(frames, codec, options):
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as container:
        stream = container.add_stream(codec, 25, options, height=FRAME_SIZE, width=FRAME_SIZE)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        container.mux(stream.encode())
    file.seek(0)
    with av.open(file) as container:
        return np.stack([frame.to_ndarray(format="gray") for frame in container.decode(video=0)])


def find_first_occurrences(frames, fov_mask=FOV_MASK, **options):
    detector = RepeatDetector(frames, fov_mask, **options)
    return [detector.find_first_occurrence(index) for index in range(len(frames))]


@pytest.mark.parametrize("repeat_count", [2, 5])
@pytest.mark.parametrize("codec", ["mpeg1video", "mpeg4"])
def test_repeats_are_detected_after_lossy_encoding(codec, repeat_count):
    frames = encode_and_decode(
        create_panning_frames(8).repeat(repeat_count, 0), codec, FINE_QUANTISER
    )
    expected = np.arange(len(frames)) // repeat_count * repeat_count
    assert not np.array_equal(frames, frames[expected])
    assert find_first_occurrences(frames) == expected.tolist()


def test_coarse_key_frames_never_merge_distinct_images():
    first_indices = find_first_occurrences(
        encode_and_decode(
            create_panning_frames(8).repeat(5, 0), "mpeg4", {"qmin": "5", "qmax": "5"}
        )
    )
    assert [first // 5 for first in first_indices] == [index // 5 for index in range(40)]
    assert len(set(first_indices)) <= 11


def test_results_are_independent_of_query_order():
    detector = RepeatDetector(create_panning_frames(4).repeat(3, 0), FOV_MASK)
    assert [detector.find_first_occurrence(index) for index in (11, 4, 0, 8)] == [9, 3, 0, 6]
    assert detector.find_distinct_neighbours(7, before=1, after=5) == [3, 6, 9]


def test_small_local_change_is_distinct():
    frames = create_panning_frames(1).repeat(3, 0)
    frames[1, 40:43, 40:43] -= 15
    assert find_first_occurrences(frames) == [0, 1, 2]


@pytest.mark.parametrize("image_count", [1, 6])
@pytest.mark.parametrize("repeat_count", [3, 40])
def test_faint_spot_in_a_lossless_clip_is_distinct(image_count, repeat_count):
    frames = create_panning_frames(image_count).repeat(repeat_count, 0)
    index = len(frames) // 2 // repeat_count * repeat_count + repeat_count // 2
    frames[index, 40:42, 40:42] -= 2
    first_indices = find_first_occurrences(frames)
    assert first_indices.count(index) == 1
    assert first_indices[index] == index


def test_spot_above_the_codec_noise_is_distinct():
    frames = encode_and_decode(create_panning_frames(8).repeat(2, 0), "mpeg1video", FINE_QUANTISER)
    frames[7, 40:44, 40:44] -= 8
    assert find_first_occurrences(frames)[4:10] == [4, 4, 6, 7, 8, 8]


@pytest.mark.parametrize("repeat_count", [1, 2, 5])
def test_dim_slow_motion_is_distinct(repeat_count):
    frames = np.stack([SCENE[i:][:FRAME_SIZE, :FRAME_SIZE] // 30 for i in range(12)])
    first_indices = find_first_occurrences(frames.repeat(repeat_count, 0))
    assert len(set(first_indices)) == 12


@pytest.mark.parametrize("codec", [None, "mpeg1video", "mpeg4"])
def test_long_freeze_counts_once(codec):
    frames = create_panning_frames(9).repeat([1, 1, 1, 1, 90, 1, 1, 1, 1], 0)
    if codec:
        frames = encode_and_decode(frames, codec, {"qmin": "3", "qmax": "3"})
    first_indices = find_first_occurrences(frames)
    assert first_indices == [0, 1, 2, 3, *[4] * 90, 94, 95, 96, 97]
    neighbours = RepeatDetector(frames, FOV_MASK).find_distinct_neighbours(50, before=0, after=1)
    assert neighbours[1] == 94


def test_random_access_into_a_freeze_reads_few_frames():
    images, read_indices = create_panning_frames(3), []

    def read_frame(index):
        read_indices.append(index)
        return images[np.digitize(index, [1000, 900_000])]

    frames = LazyFrames(read_frame, (1_000_000, *images.shape[1:]), images.dtype)
    neighbours = RepeatDetector(frames, FOV_MASK).find_distinct_neighbours(654_321, 1, 1)
    assert neighbours == [0, 1000, 900_000]
    assert len(read_indices) < 250


def test_stream_finds_repeats_once_it_has_seen_the_cadence():
    frames = encode_and_decode(create_panning_frames(12).repeat(2, 0), "mpeg1video", FINE_QUANTISER)
    is_repeat = list(map(StreamRepeatDetector(FOV_MASK).is_repeat, frames))
    assert not any(is_repeat[::2])
    assert all(is_repeat[7::2])


def test_chroma_change_is_distinct():
    frames = np.full((2, FRAME_SIZE, FRAME_SIZE, 3), 120, np.uint8)
    frames[1, 40:48, 40:48] = (130, 115, 120)
    assert find_first_occurrences(frames) == [0, 1]


def test_independent_noise_on_static_scene_is_distinct():
    noise = np.random.default_rng(0).normal(0, 0.7, (6, FRAME_SIZE, FRAME_SIZE))
    assert find_first_occurrences(
        (create_panning_frames(1) + noise).round().astype(np.uint8)
    ) == list(range(6))


def test_drift_does_not_accumulate():
    frames = create_panning_frames(1).repeat(10, 0) // 2
    frames[:, 40:50, 40:50] += np.arange(10, dtype=np.uint8)[:, None, None]
    assert max(index - first for index, first in enumerate(find_first_occurrences(frames))) <= 2


def test_change_outside_fov_is_ignored():
    frames, fov_mask = create_panning_frames(1).repeat(2, 0), FOV_MASK.copy()
    frames[1, :8], fov_mask[:8] = 255, False
    assert find_first_occurrences(frames, fov_mask) == [0, 0]
    assert find_first_occurrences(frames, fov_mask, merge_repeats=False) == [0, 1]


def test_each_image_is_reconstructed_once_across_batches():
    frames, reconstructed_indices = create_panning_frames(3).repeat(4, 0), []

    def reconstruct_batch(indices):
        reconstructed_indices.extend(indices)
        return frames[indices] // 2

    reconstruct_deduplicated = deduplicate_repeats(
        reconstruct_batch, RepeatDetector(frames, FOV_MASK), lambda index, image: image.copy()
    )
    images = np.concatenate(
        [reconstruct_deduplicated(range(start, start + 3)) for start in range(0, 12, 3)]
    )
    assert reconstructed_indices == [0, 4, 8]
    np.testing.assert_array_equal(images, frames // 2)
