import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import numpy as np
import psutil
import pytest
import tifffile
from distributed import Client, LocalCluster
from typer.testing import CliRunner

from napari_pcle_sr import InputError, Options, save
from napari_pcle_sr.batch.conversion import ConversionOptions, convert_recordings
from napari_pcle_sr.batch.planning import plan_conversions
from napari_pcle_sr.cli import app
from napari_pcle_sr.core.atomic import guarded_write
from napari_pcle_sr.weights import read_weights

FRAMES = np.random.default_rng(0).integers(0, 256, (400, 32, 32, 3), np.uint8)
RECONSTRUCT = ["reconstruct", "trial", "-m", "bicubic", "--kind", "capsule", "-o"]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two worker processes on loopback. A killed one is replaced."""
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def run_command(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def list_outputs(directory):
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return {
        path.relative_to(directory).as_posix(): path
        for path in paths
        if path.parent.name != ".pcle-sr"
    }


def read_outputs(directory):
    return {name: path.read_bytes() for name, path in list_outputs(directory).items()}


def wait_until(predicate):
    deadline = time.monotonic() + 120
    while not (result := predicate()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result


def test_tree_is_mirrored_despite_bad_and_unrelated_files():
    for name in ("a/clip.mp4", "a/clip.tif", "b/deep/still.png", "b/run/f_9.png", "b/run/f_10.png"):
        save(FRAMES[: 1 if name.endswith("png") else 2], f"trial/{name}")
    for name in ("a/broken.avi", "b/study.gvi", "a/clip.csv", "README.txt", "a/.DS_Store"):
        Path("trial", name).write_text("file,finding\n")
    result = run_command(*RECONSTRUCT, "out")
    assert result.exit_code == 1
    assert set(list_outputs("out")) == {
        "a/clip.mp4",
        "a/clip.tif",
        "b/deep/still.tif",
        "b/run/f.tif",
    }
    *_, summary, first, second = result.stderr.replace("\\", "/").splitlines()
    assert summary == "4 written, 0 done already, 2 failed."
    assert first.startswith("a/broken.avi is damaged")
    assert second.startswith("b/study.gvi is a vendor's")
    assert "clip.csv: Skipped" in result.stderr


def test_name_collisions_are_resolved_and_inputs_protected():
    inputs = [save(FRAMES[0], name) for name in ("p1/a.png", "p2/a.png", "p2/A.tif", "p2/b.tif")]
    names = [job.output.name for job in plan_conversions(inputs, Path("out"))]
    assert names == ["p1-a-png.tif", "p2-a-png.tif", "p2-A-tif.tif", "b.tif"]
    with pytest.raises(InputError, match=r"b\.tif is an input"):
        plan_conversions(inputs, Path("p2"))


@pytest.mark.parametrize("suffix", [".tif", ".png"])
@pytest.mark.parametrize("output_directory", ["out", "trial/out", "trial"])
def test_second_run_resumes_every_output(output_directory, suffix):
    for name in "ab":
        save(FRAMES[:2], f"trial/{name}.mp4")
    for resumed in (False, True):
        jobs = plan_conversions([Path("trial")], Path(output_directory), suffix)
        finished = convert_recordings(jobs, ConversionOptions("bicubic"))
        assert [(result.resumed, result.error) for result in finished] == [(resumed, None)] * 2


@pytest.mark.parametrize("change", ["input", "output", "settings"])
def test_stale_output_is_neither_resumed_nor_replaced_without_overwrite(change):
    jobs, conversion = (
        plan_conversions([save(FRAMES[:2], "a.tif")], Path("out")),
        ConversionOptions("bicubic"),
    )
    list(convert_recordings(jobs, conversion))
    if change == "settings":
        conversion = ConversionOptions("bicubic", Options(scale=2))
    else:
        save(FRAMES[:3], "a.tif" if change == "input" else "out/a.tif", overwrite=True)
    before = read_outputs("out")
    assert "exists already" in next(convert_recordings(jobs, conversion)).error
    assert read_outputs("out") == before
    assert next(convert_recordings(jobs, conversion, overwrite=True)).output_path
    assert read_outputs("out") != before


def test_a_killed_run_resumes_without_redoing_or_damaging_its_work():
    save(FRAMES[:2], "trial/a.tif")
    save(FRAMES, "trial/b.mp4")
    with subprocess.Popen([sys.executable, "-m", "napari_pcle_sr.cli", *RECONSTRUCT, "out"]) as job:
        wait_until(lambda: list(Path("out").glob(".partial-*.mp4")))
        job.kill()
    finished = Path("out/a.tif").stat()
    assert not Path("out/b.mp4").exists()

    assert "1 written, 1 done already, 0 failed." in run_command(*RECONSTRUCT, "out").stderr
    assert Path("out/a.tif").stat().st_mtime_ns == finished.st_mtime_ns
    run_command(*RECONSTRUCT, "whole")
    assert read_outputs("out") == read_outputs("whole")


def test_cluster_matches_local_run_after_worker_loss(cluster):
    for name in ("a.mp4", "b.mp4", "c.tif"):
        save(FRAMES, f"trial/{name}")
    Path("trial/bad.npz").write_text("bad")
    workers = list(map(psutil.Process, cluster.run(lambda: psutil.Process().pid).values()))

    def list_writing_workers():
        return [
            worker
            for worker in workers
            if any(".partial-" in file.path for file in worker.open_files())
        ]

    with ThreadPoolExecutor(1) as pool:
        command = pool.submit(
            run_command, *RECONSTRUCT, "out", "--scheduler", cluster.scheduler.address
        )
        wait_until(list_writing_workers)[0].kill()
        assert not command.done()
        result = command.result(120)
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith("bad.npz is damaged")
    run_command(*RECONSTRUCT, "local")
    assert len(list_outputs("out")) == 3
    assert read_outputs("out") == read_outputs("local")


def test_population_training_on_cluster_matches_local(cluster):
    save(FRAMES[0].repeat(4, 0).repeat(4, 1), "tissue.png")
    arguments = ["train", "tissue.png", "--steps=1", "--batch=1", "--members=2", "--optimiser=adam"]
    cluster.get_task_stream()
    run_command(*arguments, "-o", "remote.safetensors", "--scheduler", cluster.scheduler.address)
    assert sum("train_member" in str(task["key"]) for task in cluster.get_task_stream()) == 2
    run_command(*arguments, "-o", "local.safetensors")
    remote, local = (
        read_weights(Path(f"{name}.safetensors")).tensors for name in ("remote", "local")
    )
    for name, tensor in local.items():
        assert np.mean(np.abs(remote[name] - tensor) < 1e-4) > 0.9  # threads change the rounding


def test_unreachable_scheduler_prints_one_error():
    save(FRAMES[0], "trial/a.png")
    with (
        socket.socket() as unused_socket,
        dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}),
    ):
        unused_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused_socket.getsockname()[1]}"
        result = run_command(*RECONSTRUCT, "out", "--scheduler", address)
    assert (result.exit_code, result.stderr) == (1, f"No Dask scheduler answers at {address}.\n")


def test_a_name_alone_does_not_make_a_recording_a_flat_field():
    names = ["background", "polyp_flat", "polyp_sessile", "reference"]
    for name in names:
        save(FRAMES[:2].repeat(2, 1).repeat(2, 2), f"trial/{name}.mp4")
    assert [job.output.stem for job in plan_conversions([Path("trial")], Path("out"))] == names


def test_programming_error_is_reported_as_a_bug(monkeypatch):
    monkeypatch.setattr("napari_pcle_sr.batch.conversion.write_frames", None)
    jobs = plan_conversions([save(FRAMES[0], "a.png")], Path("out"))
    (result,) = convert_recordings(jobs, ConversionOptions("bicubic"))
    assert result.error.startswith("a.png: internal error (TypeError)")
    assert "not callable" in result.traceback


@pytest.mark.parametrize("overwrite", [False, True])
def test_second_run_leaves_an_output_that_is_being_written(overwrite):
    save(FRAMES[:2], "trial/a.tif")
    with guarded_write(Path("out/trial.tif"), False) as partial_path:
        partial_path.write_text("first run")
        result = run_command(*RECONSTRUCT, "out", *["--overwrite"] * overwrite)
        assert result.exit_code == 1
        assert "trial.tif is being written by another run" in result.stderr
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {
        "trial.tif": "first run"
    }


def test_unredacted_output_is_up_to_date_only_with_keep_outside(labelled_clip):
    save(labelled_clip.frames, "trial/a.tif")
    run_command(*RECONSTRUCT, "out", "--keep-outside")
    assert "1 done already" in run_command(*RECONSTRUCT, "out", "--keep-outside").stderr
    assert tifffile.imread("out/trial.tif")[:, :12, :42].any()

    result = run_command(*RECONSTRUCT, "out")
    assert result.exit_code == 1
    assert "trial.tif, is not redacted; add --overwrite" in result.stderr
    assert run_command(*RECONSTRUCT, "out", "--overwrite").exit_code == 0
    assert not tifffile.imread("out/trial.tif")[:, :12, :42].any()
    assert "1 done already" in run_command(*RECONSTRUCT, "out").stderr
    assert run_command(*RECONSTRUCT, "out", "--redact", "40,40,50,50").exit_code == 1


def test_archive_prints_each_kind_and_lists_unused_files(labelled_clip):
    save(labelled_clip.frames, "trial/colour.tif")
    save(labelled_clip.frames[..., 1], "trial/grey.tif")
    Path("trial/site").mkdir()
    for name in ("site/clip.xyz", "notes.txt", "positions.csv"):
        Path("trial", name).write_text("x,y\n1,2\n")
    arguments = ["reconstruct", "trial", "-m", "live", "-o", "trial/out"]
    for _ in range(2):
        lines = run_command(*arguments).stderr.replace("\\", "/").splitlines()
        assert "colour.tif: Capsule frames." in lines
        assert "grey.tif: Interpolated pCLE." in lines
        unused_names = [line.split(":")[0] for line in lines if "Not converted" in line]
        assert unused_names == ["trial/notes.txt", "trial/positions.csv", "trial/site/clip.xyz"]
