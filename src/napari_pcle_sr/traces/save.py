"""Writing of traces as CSV."""

import csv
from math import isfinite
from pathlib import Path

from napari_pcle_sr.core.atomic import guarded_write
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.io.save import check_suffix, escape_formula
from napari_pcle_sr.traces.extraction import Traces


def save_traces(traces: Traces, path: str | Path, *, overwrite: bool = False) -> Path:
    """Write one CSV row for each frame, fibre or region, and channel.

    The columns are frame, time_s, fibre or region, row, column, channel, intensity and dff. A
    missing value is an empty cell.

    Parameters
    ----------
    traces : Traces
    path : path
        Ends in .csv.
    overwrite : bool, default False
        Replace an existing file, unless the traces were read from it.

    Returns
    -------
    Path
    """
    check_suffix(path := Path(path), (".csv",))
    labels = [
        (number, f"{row:.2f}", f"{column:.2f}", escape_formula(name))
        for number, (row, column) in zip(traces.numbers.tolist(), traces.positions, strict=True)
        for name in traces.channel_names
    ]
    with (
        guarded_write(path, overwrite, traces.sources) as partial_path,
        partial_path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        writer, unit = csv.writer(file), "fibre" if traces.is_per_fibre else "region"
        writer.writerow(["frame", "time_s", unit, "row", "column", "channel", "intensity", "dff"])
        for index, intensity in enumerate(traces.intensity):
            report_progress("Saving", index, len(traces.intensity))
            time = "" if traces.times is None else f"{traces.times[index]:.10g}"
            columns = map(_format_values, (intensity, traces.compute_dff(intensity)))
            writer.writerows(
                (index, time, *label, value, dff)
                for label, value, dff in zip(labels, *columns, strict=True)
            )
    return path


def _format_values(values: Array) -> list[str]:
    return [f"{value:.7g}" if isfinite(value) else "" for value in values.ravel().tolist()]
