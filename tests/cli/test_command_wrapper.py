import subprocess
import sys
from pathlib import Path
from typing import Literal

import pytest
import typer
from pydantic import Field
from typer.main import get_command
from typer.testing import CliRunner

import napari_pcle_sr as sr
from napari_pcle_sr.cli import app
from napari_pcle_sr.cli.command import wrap_command
from napari_pcle_sr.io.load_options import LoadOptions

COMMANDS = dict(get_command(app).commands)
COMMANDS |= {f"study {name}": command for name, command in COMMANDS.pop("study").commands.items()}


def get_flags(command_name):
    return {flag for parameter in COMMANDS[command_name].params for flag in parameter.opts}


def test_new_model_fields_become_options():
    class ExtendedOptions(LoadOptions):
        channel_index: int = Field(default=0, ge=0, description="Zero-based.")
        axis_order: Literal["tyx", "yxt"] = "tyx"
        lookup_table: Path | None = None

    received = []

    def record_options(load_options: ExtendedOptions):
        received.append(load_options)

    test_app, runner = typer.Typer(), CliRunner()
    test_app.command()(wrap_command(record_options))
    runner.invoke(test_app, "--channel-index 2 --axis-order yxt --lookup-table a.csv --flat b.tif")
    assert received == [
        ExtendedOptions(
            channel_index=2,
            axis_order="yxt",
            lookup_table=Path("a.csv").resolve(),
            flat=Path("b.tif").resolve(),
        )
    ]
    assert "Zero-based." in runner.invoke(test_app, "--help").stdout
    assert runner.invoke(test_app, "--channel-index -1").exit_code == 2
    assert "pixel_size must be > 0" in runner.invoke(test_app, "--pixel-size 0").stderr


@pytest.mark.parametrize(
    ("command_name", "model"),
    [
        *((name, LoadOptions) for name in ("view", "reconstruct", "compare", "mosaic")),
        ("study make", LoadOptions),
        ("simulate", sr.SimulationOptions),
    ],
)
def test_every_field_is_an_option_with_help(command_name, model):
    assert {f"--{name.replace('_', '-')}" for name in model.model_fields} <= get_flags(command_name)
    assert all(field.description for field in model.model_fields.values())


def test_help_imports_no_heavy_library():
    code = (
        "import sys; from napari_pcle_sr.cli import app;"
        "app(['--help'], standalone_mode=False);"
        "print({'torch', 'napari', 'scipy', 'av', 'tifffile', 'skimage'} & set(sys.modules))"
    )
    stdout = subprocess.check_output([sys.executable, "-c", code], text=True, errors="replace")
    assert stdout.splitlines()[-1] == "set()"


def test_every_command_accepts_debug():
    assert [name for name in COMMANDS if "--debug" not in get_flags(name)] == []


@pytest.fixture
def faulty_method(monkeypatch):
    def raise_key_error(*args, **kwargs):
        raise KeyError("Doe^Jane")

    monkeypatch.setattr(sr.Result, "__init__", raise_key_error)


def test_unexpected_exception_prints_one_line_without_its_message(run, faulty_method):
    stderr = run("reconstruct tissue.png -m bicubic -o out.tif", 1).stderr
    assert "Doe" not in stderr
    assert "Traceback" not in stderr
    assert "bug in napari-pcle-sr; run the command again with --debug" in stderr.splitlines()[-1]
    with pytest.raises(KeyError, match="Doe"):
        run("reconstruct tissue.png -m bicubic -o out.tif --debug")


def test_batch_prints_tracebacks_only_with_debug(run, faulty_method):
    stderr = run("reconstruct tissue.png -m bicubic -o out", 1).stderr
    assert "--debug" in stderr
    assert "Doe" not in stderr
    assert "raise_key_error" in run("reconstruct tissue.png -m bicubic -o out --debug", 1).stderr


def test_invalid_method_parameters_are_rejected(run):
    assert "NAME=VALUE" in run("compare tissue.png -m bicubic --param gain", 2).stderr
    for command in ("compare", "reconstruct -o out.tif"):
        assert "gain" in run(f"{command} tissue.png -m bicubic --param gain=2", 1).stderr
