import html
import re
from pathlib import Path

import pytest

from napari_pcle_sr.study import Sitting, Study


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("run.pcle", "-m delaunay -m nw-gauss --frames 2 --noise 0.02 --region 8 8 40 50"),
        ("tissue.png", "-m bicubic --self-test --scale 2 --pixel-size 0.7"),
        ("tissue.png", "-m bicubic --whole-frame --no-merge-repeats"),
        ("tissue.png", "--kind pcle -m live --strength 0.5 --pitch 2 --no-remove-pattern"),
        ("run.pcle", "-m delaunay --full-scale 4"),
    ],
)
def test_embedded_command_reproduces_report(run, simulated, source, options):
    run(f"compare {source} {options} --report first.html")
    page = Path("first.html").read_text("utf-8")
    assert source not in page
    command = html.unescape(re.search('id="command">pcle-sr (.*?)<', page)[1])
    run(command.replace("RECORDING", source))
    assert Path("report.html").read_text("utf-8") == page


def test_invalid_report_arguments_fail_before_scoring(run, simulated):
    Path("existing.html").write_text("existing")
    for options, message in (
        ("--report existing.html", "exists already"),
        ("--report a.pdf", "must end in .html"),
        ("--report a.html --at 3", "no frame 3"),
    ):
        result = run(f"compare run.pcle -m delaunay {options}", 1)
        assert message in result.output
        assert "PSNR" not in result.output


def test_study_make_and_summarise(run, simulated):
    Path("two.pcle").write_bytes(Path("run.pcle").read_bytes())
    make_command = "study make run.pcle two.pcle -m source -m delaunay -o s.pclestudy"
    assert "once for each" in run(f"{make_command} --at 0 --at 1 --at 2", 1).output
    assert "one recording, got 2" in run(f"{make_command} --reference tissue.png", 1).output
    assert "Recording 2 is two.pcle: frames 1-2." in run(f"{make_command} --at 0 --at 1-2").output
    assert "No reader has answered" in run("study summarise s.pclestudy", 1).output

    for reader, answer_count in (("[red]Ann", 3), ("Bo", 1)):
        sitting = Sitting(Study("s.pclestudy"), reader)
        for _ in range(answer_count):
            sitting.answer("left" if sitting.trial.left == "delaunay" else "right")
    output = run(f"study summarise s.pclestudy . {sitting.path.name} -o out.csv").output
    assert re.search(r"\(all\) +delaunay +100% +44% to 100% +4/0/0", output)
    assert "[red]Ann" in output
    assert "Bo has answered 1 of 3." in output
    assert all(Path(name).exists() for name in ("out.csv", "out.png", "out-answers.csv"))
