"""Classify a table's columns by their headers."""

import re

from napari_pcle_sr.core.errors import InputError

MICROMETRES_PER_UNIT = {"nm": 0.001, "mm": 1000.0}
UNIT_PATTERN = re.compile(r"(?<![a-wz])(?:(nm|mm|[uµμ\ufffd]m|microns?)|px|pix|pixels?)[\W_]*$")
FILLER_PATTERN = re.compile(r"pos(ition)?|coord(inate)?|cent(re|er|roid)|core|fib(re|er)|[\W_]")
AXIS_SYNONYMS = dict.fromkeys(("row", "rows"), "y") | dict.fromkeys(("col", "cols", "column"), "x")
# As napari and scikit-image write them.
NUMBERED_AXIS_PATTERN = re.compile(r"(?:axis|centroid)-(\d)")
FIBRE_ID_PATTERN = re.compile(r"(fib(re|er)|core)[\W_]*(id|index|idx|number|no\.?|)|id")
LABEL_PATTERN = re.compile(
    rf"{FIBRE_ID_PATTERN.pattern}|#|n|no\.?|index|idx|number|label|frame|time.*|t"
)
SIGNAL_PATTERN = re.compile(r".*(signal|value|intensity|mean).*|(frame|[fst])?[\W_]*\d+")


def parse_axis_name(name: str) -> str:
    """Strip the unit and filler words from a header: "Core position X (µm)" gives "x"."""
    axis_name = FILLER_PATTERN.sub("", UNIT_PATTERN.sub("", name.lower()))
    return AXIS_SYNONYMS.get(axis_name, axis_name)


def find_axes(names: list[str]) -> tuple[list[int], list[int]]:
    """Return the x and the y column indices: by name, or else as a pair such as XM and YM."""
    axis_numbers = [match and match[1] for match in map(NUMBERED_AXIS_PATTERN.fullmatch, names)]
    if set(axis_numbers) - {None} == {"0", "1"}:
        return [axis_numbers.index("1")], [axis_numbers.index("0")]
    axes = [parse_axis_name(name) for name in names]
    axis_names = set(axes)
    axis_pairs = {
        x: y for x in axis_names if (y := re.sub("^x|x$", "y", x)) != x and y in axis_names
    }
    if "x" in axis_pairs:
        axis_pairs = {"x": "y"}
    x_names, y_names = set(axis_pairs), set(axis_pairs.values())
    return [index for index, axis in enumerate(axes) if axis in x_names], [
        index for index, axis in enumerate(axes) if axis in y_names
    ]


def parse_unit_size(x: str, y: str) -> float | None:
    """Return µm per unit named in the headers `x` and `y`, or None if they name no length."""
    units = [unit[1] for name in (x, y) if (unit := UNIT_PATTERN.search(name.lower()))]
    sizes = {MICROMETRES_PER_UNIT.get(unit, 1.0) for unit in units if unit}
    if len(sizes) > 1:
        raise InputError("The x and y columns are in different units.")
    return sizes.pop() if sizes else None


def get_series_key(name: str) -> str:
    """Replace each number by 0, so that "frame 9" and "frame 10" have the same key."""
    return re.sub(r"\d+", "0", name)


def sort_series_columns(names: list[str], columns: list[int]) -> list[int]:
    """Sort `columns` by the numbers in their headers. Return [] unless they form one series."""
    if len({get_series_key(names[index]) for index in columns}) > 1:
        return []
    return sorted(columns, key=lambda index: list(map(int, re.findall(r"\d{1,9}", names[index]))))


def find_rgb_columns(names: list[str], columns: list[int]) -> list[int]:
    """Return the red, green and blue column indices, or [] unless all three are present."""
    rgb_columns = [
        index
        for colour in ("red", "green", "blue")
        for index in columns
        if names[index] in (colour, colour[0])
    ]
    return rgb_columns if len(rgb_columns) == 3 else []
