"""Split text into cells and parse numbers, detecting the delimiter and decimal separator."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.limits import MAX_FIBRES

MAX_TITLE_ROWS = 64  # rows above the data
DELIMITERS = "\t;|, "
BLANK_CELLS = {"", "-"}
MISSING_CELLS = {*BLANK_CELLS, "na", "n/a", "#n/a", "null", "none"}
NUMBER_PATTERN = re.compile(
    r"[-+]?(\d[\d.,]*(?<!,)|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE
)
# A spreadsheet formula error, or two merged cells.
CORRUPT_VALUE_PATTERN = re.compile(r"#[A-Z/0]+[!?]|-?\d+\.\d+,.*")
THOUSANDS_TEMPLATE = r"[-+]?[1-9]\d{0,2}(%s\d{3})+"
# The minus sign, and the full-width minus and point. `float` reads full-width digits itself.
DIGIT_TRANSLATION = str.maketrans("\u2212\uff0d\uff0e", "--.", " '\u00a0\u202f\u2019")
AMBIGUOUS_SEPARATOR_MESSAGE = (
    "The {0} in '{2}' on {1} may be decimal or mark thousands; save the table with commas"
    " between cells and no thousands separators."
)


class TableRow(NamedTuple):
    location: str  # for error messages, such as "line 3"
    cells: list[str]

    def create_error(self, text: str) -> InputError:
        return InputError(f"{self.location.capitalize()} {text}.")


def split_rows(text: str) -> tuple[list[TableRow], str]:
    """Return the non-blank rows of `text`, and the detected delimiter."""
    lines = text.split("\n")
    if sum(map(bool, lines)) > MAX_FIBRES + MAX_TITLE_ROWS:
        raise InputError(f"The table has more rows than the limit of {MAX_FIBRES:,}.")
    delimiter = _find_delimiter(lines)
    if delimiter not in text:  # one column, in which csv and pandas write an empty cell as ""
        lines = ["n/a" if line == '""' else line for line in lines]
    return list(_iter_rows(lines, delimiter)), delimiter


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number in any supported locale."""
    return bool(NUMBER_PATTERN.fullmatch(cell.translate(DIGIT_TRANSLATION)))


def is_value(cell: str) -> bool:
    """Return whether `cell` is a number, or a placeholder for one such as n/a or #REF!."""
    return (
        is_number(cell)
        or cell.lower() in MISSING_CELLS - BLANK_CELLS
        or bool(CORRUPT_VALUE_PATTERN.fullmatch(cell))
    )


def is_text(cell: str) -> bool:
    """Return whether `cell` is neither blank nor a value."""
    return cell not in BLANK_CELLS and not is_value(cell)


def parse_numbers(rows: list[TableRow], delimiter: str) -> Array:
    """Parse rows of equal length as a 2-D float array, with NaN for missing cells."""
    if delimiter == ";":
        _check_ambiguous_points(rows)
    with suppress(ValueError):
        return np.array([cells for _, cells in rows], float)
    parse_number = _create_number_parser(rows, delimiter)
    values = np.empty((len(rows), len(rows[0].cells)))
    for line, row in zip(values, rows, strict=True):
        try:
            line[:] = [
                np.nan
                if cell.lower() in MISSING_CELLS
                else parse_number(cell.translate(DIGIT_TRANSLATION))
                for cell in row.cells
            ]
        except ValueError:
            raise row.create_error("has text where a number should be") from None
    return values


def _iter_rows(lines: list[str], delimiter: str) -> Iterator[TableRow]:
    if delimiter == " ":  # a unit in brackets belongs to the header before it
        lines = [re.sub(r" +(?=[(\[])", "", line.strip().lstrip("# ")) for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            yield TableRow(f"line {reader.line_num}", cells)


def _find_delimiter(lines: list[str]) -> str:
    """Select by priority; between comma and space, by the fraction of numeric cells."""
    non_blank_lines = [line for line in lines if line.strip()]
    sample = [line[:4096] for line in non_blank_lines[:: len(non_blank_lines) // 32 + 1]]

    def compute_numeric_fraction(delimiter: str) -> float:
        cells = [cell for _, row in _iter_rows(sample, delimiter) for cell in row if cell]
        return sum(bool(NUMBER_PATTERN.fullmatch(cell)) for cell in cells) / max(len(cells), 1)

    candidates = [
        delimiter
        for delimiter in DELIMITERS
        if 2 * sum(delimiter in line for line in sample) > len(sample)
    ]
    is_header_only = len(sample) == 1 and sample[0][0].isalpha()
    if not candidates or candidates[0] not in ", " or is_header_only:
        return candidates[0] if candidates else ","
    return max(candidates, key=compute_numeric_fraction)


def _check_ambiguous_points(rows: list[TableRow]) -> None:
    """Reject 1.234 beside 987, which is how a decimal-comma locale writes integers."""
    grouped_cell, has_plain_integer = None, False
    for location, cell in ((location, cell) for location, cells in rows for cell in cells):
        if cell.lstrip("-").isdigit():
            has_plain_integer = True
        elif re.fullmatch(THOUSANDS_TEMPLATE % r"\.", cell):
            grouped_cell = grouped_cell or (location, cell)
        elif "." in cell or "," in cell:
            return
    if grouped_cell and has_plain_integer:
        raise InputError(AMBIGUOUS_SEPARATOR_MESSAGE.format("point", *grouped_cell))


def _create_number_parser(rows: list[TableRow], delimiter: str) -> Callable[[str], float]:
    """Decide once per table whether a comma is the decimal or the thousands separator."""
    comma_cells = [(location, cell) for location, cells in rows for cell in cells if "," in cell]
    point_cells = [(row, cell) for row in rows for cell in row.cells if "." in cell]
    if all(re.fullmatch(THOUSANDS_TEMPLATE % "," + r"(\.\d*)?", cell) for _, cell in comma_cells):
        if comma_cells and not point_cells and delimiter != ";":
            raise InputError(AMBIGUOUS_SEPARATOR_MESSAGE.format("comma", *comma_cells[0]))
        if point_cells or not comma_cells:
            return lambda cell: float(cell.replace(",", ""))
    for row, cell in point_cells:
        if not re.fullmatch(THOUSANDS_TEMPLATE % r"\." + r"(,\d*)?", cell):
            raise row.create_error(f"has a decimal point, and {comma_cells[0][0]} a comma")
    return lambda cell: float(cell.replace(".", "").replace(",", "."))
