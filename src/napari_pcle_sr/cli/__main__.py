from napari_pcle_sr.cli import app

app(prog_name="pcle-sr")
