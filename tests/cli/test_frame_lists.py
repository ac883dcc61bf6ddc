from hypothesis import given, settings
from hypothesis import strategies as st

from napari_pcle_sr import InputError
from napari_pcle_sr.data.selection import format_frames, parse_frames

deterministic_settings = settings(derandomize=True, database=None, deadline=None, max_examples=50)


@deterministic_settings
@given(st.sets(st.integers(0, 19), min_size=1), st.sampled_from([",", "; ", " "]))
def test_frame_list_round_trips(frames, separator):
    assert parse_frames(format_frames(frames).replace(", ", separator), 20) == sorted(frames)


@deterministic_settings
@given(st.text("0129-,; x.\N{EN DASH}"))
def test_any_text_gives_valid_indices_or_input_error(text):
    try:
        frames = parse_frames(text, 20)
    except InputError:
        return
    assert frames
    assert set(frames) <= set(range(20))
