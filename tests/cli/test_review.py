def test_missing_source_and_missing_display_are_reported(run, monkeypatch):
    monkeypatch.setattr("napari_pcle_sr.cli.review.has_display", lambda: False)
    assert "clips does not exist" in run("review clips", 1).output
    assert "needs a display" in run("review", 1).output
