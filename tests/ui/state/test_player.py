"""Playback against a manual clock, with a method that is as slow as a test makes it."""

from queue import Queue
from threading import Event

import numpy as np
import pytest

import napari_pcle_sr as sr
from napari_pcle_sr.core.frames import LazyFrames
from napari_pcle_sr.ui.state.review import player as player_module
from napari_pcle_sr.ui.state.review.player import Player
from napari_pcle_sr.ui.state.tasks import TaskManager

FRAME_COUNT, FRAME_SECONDS = 200, 1 / 32
DAMAGED_INDEX = 150


def read_frame(index):
    if index == DAMAGED_INDEX:
        raise sr.InputError(f"Frame {index} is damaged.")
    return np.full((16, 16), index, np.uint8)


class PlayerDriver:
    def __init__(self):
        self.callbacks, self.now, self.may_enhance = Queue(), 0.0, Event()
        self.tasks = TaskManager(self.callbacks.put)
        self.player = Player(self.tasks, lambda: self.now)

    def enhance_frame(self, frame):
        assert self.may_enhance.wait(60)
        return 255 - frame

    def run_until(self, condition):
        while not condition():
            self.callbacks.get(timeout=60)()

    def play_for(self, seconds):
        """Advance the clock in quarters of a frame, and return the frames that were shown."""
        player, indices = self.player, []
        for _ in range(round(4 * seconds / FRAME_SECONDS)):
            self.now += FRAME_SECONDS / 4
            player.advance_clock()
            self.run_until(lambda: player.frame and player.frame.frame_index == player.position)
            indices += [player.position] * (player.position not in indices[-1:])
        return indices


@pytest.fixture
def driver(isolated_registry, monkeypatch):
    monkeypatch.setattr(player_module, "MAX_ENHANCED_FRAMES", 100)
    driver = PlayerDriver()
    sr.register_method("invert", "pcle")(driver.enhance_frame)
    recording = sr.Recording(
        "pcle",
        LazyFrames(read_frame, (FRAME_COUNT, 16, 16), np.uint8),
        times=np.arange(FRAME_COUNT) * FRAME_SECONDS,
        mask=np.ones((16, 16), bool),
        merge_repeats=False,
    )
    driver.player.set_comparison(sr.Comparison(recording, ["invert"]))
    driver.run_until(lambda: driver.player.frame)
    yield driver
    driver.may_enhance.set()
    driver.tasks.close()


@pytest.mark.parametrize(("speed", "last_index"), [(0.25, 8), (1, 32), (4, 128)])
def test_every_original_frame_is_shown_on_time_while_the_method_blocks(driver, speed, last_index):
    driver.player.speed = speed
    driver.player.set_playing(True)
    assert [i for i in driver.play_for(1) if i] == list(range(1, last_index + 1))
    assert driver.player.frame.original[0, 0] == last_index
    assert driver.player.frame.enhanced is None


def test_long_pause_of_the_gui_skips_no_frame(driver):
    driver.player.set_playing(True)
    driver.now += 5
    indices = driver.play_for(1)
    assert indices == list(range(1, len(indices) + 1))
    assert len(indices) <= 32 * (1 + player_module.MAX_CATCH_UP_SECONDS) + 1


def test_selection_loops_or_stops_at_its_end(driver):
    player = driver.player
    player.seek_frame(10)
    player.set_selection(range(10, 13))
    player.loops = True
    player.set_playing(True)
    assert driver.play_for(4 * FRAME_SECONDS) == [10, 11, 12, 10, 11]
    player.loops = False
    assert driver.play_for(4 * FRAME_SECONDS) == [11, 12]
    assert not player.is_playing


def test_cache_is_bounded_and_follows_the_playhead(driver):
    player = driver.player
    driver.may_enhance.set()
    for position in (0, 60, 5):
        player.seek_frame(position)
        driver.run_until(lambda: not driver.tasks.busy)
        cached_indices = set(player.list_enhanced_indices())
        assert cached_indices >= set(range(position, position + 80))
        assert len(cached_indices) <= 100
        assert player.frame.enhanced[0, 0] == 255 - position


def test_overtaken_method_starts_ahead_of_playback(driver):
    player = driver.player
    player.seek_frame(30)
    player.set_playing(True)
    driver.play_for(1)
    driver.may_enhance.set()
    driver.run_until(lambda: not driver.tasks.busy)
    assert player.list_enhanced_indices()[1] == 62 + 32 * player_module.LEAD_SECONDS


def test_damaged_frame_is_reported_and_playback_continues(driver):
    driver.player.seek_frame(DAMAGED_INDEX - 1)
    driver.player.set_playing(True)
    assert driver.play_for(2 * FRAME_SECONDS) == [149, 150, 151]
    assert driver.tasks.message == "Frame 150 is damaged."
