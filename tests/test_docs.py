"""Run each page's examples in order, in an empty directory, and check its links."""

import re
import shlex
import shutil
from functools import cache
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.cli import app
from napari_pcle_sr.methods.registry import BUILTIN_METHODS
from napari_pcle_sr.simulation.fibre import render_camera_frame
from napari_pcle_sr.study import Sitting, Study
from napari_pcle_sr.weights import weights_path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OUTPUT_OPTIONS = ("-o", "--report", "--scores", "--record", "--snap")


def find_python_examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def find_command_lines(page):
    """Return the arguments of each pcle-sr line in the page's code blocks."""
    blocks = "".join(re.split(r"^```.*", page.read_text("utf-8"), flags=re.MULTILINE)[1::2])
    return list(map(shlex.split, re.findall(r"(?:^|[ /])pcle-sr (.*)", blocks, re.MULTILINE)))


@cache
def get_recording():
    return sr.simulate(samples.tissue()[::2, ::2], sr.generate_layout(900, 96), motion="path")


def write_interpolated_video(path, frame_count=8):
    """Write interpolated pCLE as MPEG-1, looping over eight frames forwards and backwards."""
    images = np.uint8(
        255 * np.clip([sr.Result(get_recording(), "delaunay")[i] for i in range(8)], 0, 1)
    )
    with av.open(path, "w") as file:
        stream = file.add_stream("mpeg1video", 25, height=96, width=96, bit_rate=2_000_000)
        for image in np.resize([*images, *images[-2:0:-1]], (frame_count, 96, 96)):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        file.mux(stream.encode())


def render_raw_frame(signals):
    return np.uint8(200 * render_camera_frame(signals, get_recording().bundle).clip(0, 1))


def write_answer_log(directory):
    sitting = Sitting(Study("colon.pclestudy"), "Ann")
    sitting.answer("left")
    directory.mkdir()
    shutil.move(sitting.path, directory)


INPUT_WRITERS = {
    **dict.fromkeys(("clip.mpeg", "a.mpeg", "b.mpeg"), write_interpolated_video),
    "colon.mpeg": lambda path: write_interpolated_video(path, 121),
    "capsule.mp4": lambda path: sr.save(samples.capsule_clip(1).frames[:, 96:144, 96:144], path),
    "trial/": lambda path: sr.save(samples.capsule_clip(2).frames[:, ::8, ::8], path / "a.mp4"),
    "histology.png": lambda path: sr.save(samples.tissue()[::2, ::2], path),
    "run.pcle": lambda path: sr.save_recording(get_recording(), path),
    "signals.csv": lambda path: np.savetxt(path, get_recording().signals[0]),
    "cores.csv": lambda path: np.savetxt(path, get_recording().bundle.positions, header="y x"),
    "frames/": lambda path: sr.save(render_raw_frame(get_recording().signals[0]), path / "1.tif"),
    "flat.tif": lambda path: sr.save(
        render_raw_frame(np.ones(len(get_recording().bundle), np.float32)), path
    ),
    "recipes/signals-live.toml": lambda path: shutil.copytree(ROOT / "recipes", path.parent),
    "received/": write_answer_log,
}


@pytest.mark.parametrize(
    "page", list(filter(find_command_lines, PAGES)), ids=lambda page: page.name
)
def test_commands_run(page, tmp_path, monkeypatch):
    """Simulations are reduced in size, and training is stubbed with shipped weights."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "napari_pcle_sr.training.run.train",
        lambda recipe, output_path, *_, **__: shutil.copy(
            weights_path("signals-live"), output_path
        ),
    )
    for arguments in find_command_lines(page):
        name, *command_arguments = arguments
        needs_display = (
            name in ("demo", "view", "live", "review") and "--no-window" not in command_arguments
        )
        if needs_display or "--scheduler" in command_arguments:
            get_command(app).commands[name].make_context(
                name, command_arguments
            )  # raises for invalid arguments
            continue
        outputs = [argument for option, argument in pairwise(arguments) if option in OUTPUT_OPTIONS]
        for argument in arguments:
            if (
                argument in INPUT_WRITERS
                and argument not in outputs
                and not Path(argument).exists()
            ):
                INPUT_WRITERS[argument](Path(argument))
        arguments += ["--fibres=900", "--size=96"] if name == "simulate" else []
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, (arguments, result.output)
        assert all(Path(output).exists() for output in outputs), (arguments, result.output)


def test_commands_named_in_the_text_exist():
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    for line in set(re.findall(r"`pcle-sr ([a-z][^`]*)`", text)):
        assert CliRunner().invoke(app, [*line.split(), "--help"]).exit_code == 0, line


@pytest.mark.parametrize(
    "page", list(filter(find_python_examples, PAGES)), ids=lambda page: page.name
)
def test_examples_run(page, isolated_registry, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(
        compile("\n".join(find_python_examples(page)), page.name, "exec"), {"__name__": "__main__"}
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_methods_page_matches_registry():
    page = (ROOT / "docs" / "methods.md").read_text("utf-8")
    rows = [f"| {m.kind.label} | `{m.name}` | {m.origin} | {m.summary} |" for m in BUILTIN_METHODS]
    assert re.findall(r"^\|.*`.*", page, re.MULTILINE) == rows
