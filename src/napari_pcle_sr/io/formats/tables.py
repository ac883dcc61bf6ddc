"""Text tables of fibre positions and signals, as spreadsheets and scripts save them."""

import csv
import re
from collections import Counter
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.io.formats import table_headers
from napari_pcle_sr.io.formats.table_cells import (
    MAX_TITLE_ROWS,
    TableRow,
    is_number,
    is_text,
    is_value,
    parse_numbers,
    split_rows,
)
from napari_pcle_sr.io.formats.table_headers import (
    FIBRE_ID_PATTERN,
    LABEL_PATTERN,
    SIGNAL_PATTERN,
    UNIT_PATTERN,
    find_axes,
    get_series_key,
    parse_axis_name,
)
from napari_pcle_sr.io.reading import NamedArrays, translate_read_errors

MAX_TABLE_BYTES = 256 * 2**20
WORD_PATTERN = re.compile(r"[^\s,;|\"#]+(?: *[(\[][^\s,;|\"]*)?")  # with its unit, if in brackets


def read_table(path: Path) -> NamedArrays:
    """Read a delimited text table.

    Returns
    -------
    dict of str to array
        `x` and `y` of shape (n,), with `signals` (t, n[, 3]) and `unit` (µm) if present. A table
        without position headers gives one array under the key "".
    """
    with translate_read_errors(path, "a table of numbers", (csv.Error,)):
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(
                f"The table is over the {MAX_TABLE_BYTES >> 20} MiB limit for text; use .npy."
            )
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if "\0" in text:
            raise InputError("The file is not UTF-8 text; save it as CSV UTF-8.")
        rows, delimiter = split_rows(text)
        rows = _transpose_if_row_major(rows)
        header: list[str] = []
        candidates = map(_parse_header, rows[:MAX_TITLE_ROWS], rows[1:] + rows[-1:], strict=False)
        for index, names in enumerate(candidates):
            if all(find_axes(names)):  # a title may name x and y too, so use the last
                header, body = names, rows[index + 1 :]
            elif header and any(map(is_number, rows[index].cells)):
                break
        return (
            _parse_position_table(header, body, delimiter)
            if header
            else {"": _parse_numeric_block(rows, delimiter)}
        )


def has_position_headers(path: Path) -> bool:
    """Return whether the first 4 KB have an x or y header, other than bounding-box corners."""
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        words = WORD_PATTERN.findall(file.read(4096))
        return (
            any(parse_axis_name(word) in ("x", "y") for word in words)
            or len(find_axes(words)[0]) == 1
        )
    return False


def _transpose_if_row_major(rows: list[TableRow]) -> list[TableRow]:
    """Transpose a table that has x and y as rows, giving one row per fibre."""
    numeric_rows = [cells for _, cells in rows[:32] if sum(map(is_number, cells[:16])) > 1]
    x_columns, y_columns = find_axes([next(filter(None, cells)) for cells in numeric_rows])
    if not (x_columns and y_columns):
        return rows
    width = max(len(numeric_rows[x_columns[0]]), len(numeric_rows[y_columns[0]]))
    full_rows = [cells for _, cells in rows if 2 * len(cells) > width and sum(map(bool, cells)) > 2]
    columns = enumerate(zip_longest(*full_rows, fillvalue=""), 1)
    return [TableRow(f"column {number}", list(cells)) for number, cells in columns if any(cells)]


def _parse_header(row: TableRow, next_row: TableRow) -> list[str]:
    """Read `row` as headers, with units from `next_row`. A comment may use another delimiter."""
    names = [cell for cell in row.cells if cell]
    if len(names) == 1 and len(words := WORD_PATTERN.findall(names[0])) == len(next_row.cells):
        return words if all(map(is_value, next_row.cells)) else []
    if len(row.cells) == len(next_row.cells) and not any(map(is_value, next_row.cells)):
        units = (
            cell * bool(UNIT_PATTERN.match(cell.strip("([").lower())) for cell in next_row.cells
        )
        return [f"{name} {unit}".strip() for name, unit in zip(row.cells, units, strict=True)]
    return row.cells if any(map(is_text, row.cells)) else []


def _parse_position_table(header: list[str], rows: list[TableRow], delimiter: str) -> NamedArrays:
    """Parse one fibre per row: its position, and its signal in any number of frames."""
    names = [name.lower() for name in header]
    x_columns, y_columns = find_axes(header)
    if len(x_columns + y_columns) > 2:
        raise InputError("The table has more than one x or y column; keep one pair.")
    x, y = x_columns + y_columns
    rows = [row for row in rows if any(map(is_number, row.cells))]
    if not rows:
        raise InputError("The table has a header but no numbers.")
    for row in rows:
        if any(row.cells[len(header) :]) or len(row.cells) <= max(x, y):
            raise row.create_error(f"has {len(row.cells)} cells under {len(header)} headers")
        row.cells.extend([""] * (len(header) - len(row.cells)))
    _reject_summary_rows(rows)

    data_columns = [
        column for column, name in enumerate(names) if name and not LABEL_PATTERN.fullmatch(name)
    ]
    data_columns = [
        column
        for column in data_columns
        if column not in (x, y) and any(is_number(cells[column]) for _, cells in rows)
    ]
    rgb_columns = table_headers.find_rgb_columns(names, data_columns)
    # Columns that form no series, such as area and radius, are not frames.
    frame_columns = table_headers.sort_series_columns(
        names,
        [column for column in data_columns if SIGNAL_PATTERN.fullmatch(names[column])]
        or data_columns,
    )
    frame_columns = _include_empty_columns(names, frame_columns)
    values = _parse_columns(rows, [x, y, *(rgb_columns or frame_columns)], delimiter)
    if len(missing_rows := np.flatnonzero(~np.isfinite(values[:, :2]).all(1))):
        raise rows[missing_rows[0]].create_error("has no position")
    if 2 * len(np.unique(values[:, :2], axis=0)) <= len(rows):
        raise InputError("The positions repeat; give each fibre one row, and each frame a column.")

    arrays = {"x": values[:, 0], "y": values[:, 1]}
    if rgb_columns or frame_columns:
        arrays["signals"] = values[None, :, 2:] if rgb_columns else values[:, 2:].T
    else:
        _check_fibre_order(names, rows)
    unit = table_headers.parse_unit_size(names[x], names[y])
    return arrays | {"unit": np.array(unit)} if unit else arrays


def _parse_numeric_block(rows: list[TableRow], delimiter: str) -> Array:
    """Parse the numbers, dropping titles, headers and index columns."""
    numeric_rows = [cells for _, cells in rows if any(map(is_number, cells))]
    if not numeric_rows:
        raise InputError("The table holds no numbers.")
    widths = Counter(map(len, numeric_rows))
    width = max(widths, key=lambda width: width * widths[width])
    last_rows = [cells for cells in numeric_rows if len(cells) == width][-64:]
    value_columns = [
        column for column in range(width) if any(is_value(cells[column]) for cells in last_rows)
    ]
    # A column with no value at all is a dead fibre, unless it is at the edge or holds text.
    preamble, body = _split_preamble(rows, width, slice(value_columns[0], value_columns[-1] + 1))
    body = [row for row in body if not LABEL_PATTERN.fullmatch(row.cells[0].lower())] or body
    if len(body) > 1:
        _reject_summary_rows(body)
    for row in body:
        if len(row.cells) != width:
            raise row.create_error(f"has {len(row.cells)} cells where others have {width}")

    columns = list(range(value_columns[0], value_columns[-1] + 1))
    if (
        preamble
        and len(preamble[-1]) == width
        and sum(map(bool, preamble[-1])) >= min(len(columns), 2)
    ):
        return _parse_columns_by_header(
            [name.lower() for name in preamble[-1]], body, columns, delimiter
        )
    joined_rows = [TableRow(location, [",".join(cells)]) for location, cells in body]
    if delimiter == "," and all(re.fullmatch(r"-?\d+,\d+", cells[0]) for _, cells in joined_rows):
        if preamble and len(preamble[-1]) == 1:
            return parse_numbers(joined_rows, ";")
        raise InputError(
            f"'{joined_rows[0].cells[0]}' on {joined_rows[0].location} may be one number or"
            " two; add a header row, such as 'x,y' or 'signal'."
        )
    values = _parse_columns(body, columns, delimiter)
    if len(values) > 1 and _is_index_header(values[0], values[1:]):
        values = values[1:]
    has_blank_corner = len(values) > 1 and not (body[0].cells[0] or value_columns[0])  # pandas
    has_index_column = len(columns) > 1 and _is_index_sequence(
        values[:, 0], 1 if has_blank_corner else 3
    )
    return values[:, 1:] if has_index_column else values


def _parse_columns_by_header(
    names: list[str], rows: list[TableRow], columns: list[int], delimiter: str
) -> Array:
    """Parse the data columns, ordered by the numbers in their headers."""
    _check_fibre_order(names, rows)
    columns = [
        column for column in columns if not LABEL_PATTERN.fullmatch(names[column])
    ] or columns
    first, *rest = columns
    if rgb_columns := table_headers.find_rgb_columns(names, columns):
        return _parse_columns(rows, rgb_columns, delimiter)[None]
    is_outside_series = rest and get_series_key(names[first]) != get_series_key(names[rest[0]])
    if is_outside_series and (
        not names[first] or _is_index_sequence(_parse_columns(rows, columns, delimiter)[:, 0], 2)
    ):
        columns = rest
    return _parse_columns(
        rows,
        _include_empty_columns(names, table_headers.sort_series_columns(names, columns)) or columns,
        delimiter,
    )


def _include_empty_columns(names: list[str], frame_columns: list[int]) -> list[int]:
    """Add the empty columns of a numbered series, so that frame indices do not shift."""
    if not frame_columns or "0" not in (series_key := get_series_key(names[frame_columns[0]])):
        return frame_columns
    return table_headers.sort_series_columns(
        names, [column for column, name in enumerate(names) if get_series_key(name) == series_key]
    )


def _split_preamble(
    rows: list[TableRow], width: int, columns: slice
) -> tuple[list[list[str]], list[TableRow]]:
    """Split the title and header rows from the data rows.

    A row of numbers with a text cell counts as data, so that it is rejected and not skipped.
    """

    def count_values_and_texts(cells: list[str]) -> tuple[int, int]:
        return sum(map(is_value, cells[columns])), sum(map(is_text, cells[columns]))

    def is_data_row(cells: list[str], strict: bool) -> bool:
        value_count, text_count = count_values_and_texts(cells)
        is_header = cells[columns][1:3] in (["0", "1"], ["1", "2"]) and width > 2
        is_numeric = not text_count or (value_count >= text_count and not strict and not is_header)
        return len(cells) == width and value_count > 0 and is_numeric

    first = next((index for index, (_, cells) in enumerate(rows) if is_data_row(cells, True)), 0)
    while first and is_data_row(rows[first - 1].cells, False):
        first -= 1
    preamble = [cells for _, cells in rows[:first] if any(map(is_text, cells))]
    body = [
        row
        for row in rows[first:]
        if any(map(is_value, row.cells)) or not count_values_and_texts(row.cells)[1]
    ]
    return preamble, [row for row in body if row.cells not in preamble[-1:]]


def _parse_columns(rows: list[TableRow], columns: list[int], delimiter: str) -> Array:
    return parse_numbers(
        [TableRow(location, [cells[column] for column in columns]) for location, cells in rows],
        delimiter,
    )


def _reject_summary_rows(rows: list[TableRow]) -> None:
    for row in rows:
        if row.cells[0].lower() in ("total", "sum", "mean", "average"):
            raise row.create_error("is a summary, not a measurement; delete it")


def _check_fibre_order(names: list[str], rows: list[TableRow]) -> None:
    """Require increasing fibre IDs, as signals and positions in two files are paired by row."""
    for column in (column for column, name in enumerate(names) if FIBRE_ID_PATTERN.fullmatch(name)):
        fibre_ids = [int(cells[column]) for _, cells in rows if cells[column].isdecimal()]
        if fibre_ids != sorted(set(fibre_ids)):
            raise InputError(
                "The fibre numbers are out of order; sort the rows by them, or delete them if"
                " signals and positions match row by row."
            )


def _is_index_sequence(values: Array, min_length: int = 3) -> bool:
    """Test whether `values` is 0, 1, 2, ... or 1, 2, 3, ..."""
    return len(values) >= min_length and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _is_index_header(first: Array, rest: Array) -> bool:
    """Test whether the first row only numbers the columns, as the "0,1" of pandas does."""
    if _is_index_sequence(first) or _is_index_sequence(first[1:]):
        return True
    finite_values = first[np.isfinite(first)]
    return (
        _is_index_sequence(finite_values, 2)
        and finite_values[0] == 0
        and bool((rest % 1 > 0).any())
    )
