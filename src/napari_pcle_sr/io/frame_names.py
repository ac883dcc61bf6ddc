"""Group and order image files by the frame numbers or the timestamps in their names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import takewhile
from pathlib import Path

import numpy as np

DIGITS_PATTERN = re.compile(r"(\d+)")
NUMBER_PATTERN = re.compile(r"\d+(?:[.,]\d+)?")
LAST_NUMBER_PATTERN = re.compile(r"\d+(?=\D*$)")
DECIMAL_PATTERN = re.compile(r"(?<!\d)(?<!\d[.,])\d+(?:[.,]\d+)?(?=\D*$)")
DATE_TEMPLATE = r"(?P<year>(?:19|20)\d\d)[-_.]?(?P<month>[01]\d)[-_.]?(?P<day>[0-3]\d)"
# 10-00-57, 10h00m57.25 or 2024-01-31T100057_250. Without separators, a time needs its date.
CLOCK_PATTERN = re.compile(
    rf"(?<!\d)(?:{DATE_TEMPLATE}(?:[-_ t]| at )?)?"
    r"(?P<hour>[01]\d|2[0-3])(?P<separator>(?(year)[-_.:h]?|[-_.:h]))"
    r"(?P<minute>[0-5]\d)(?:(?P=separator)|m)(?P<second>[0-5]\d)"
    r"(?:[.,](?P<fraction>\d+)|[-_s]?\d+)?(?=\D*$)"
)
DAY_SECONDS = 24 * 3600
# A longer pause, in median frame intervals and for clock times also in seconds, ends a recording.
MAX_PAUSE_INTERVALS, MAX_CLOCK_PAUSE_SECONDS = 20, 10
MAX_CLOCK_INTERVAL_SECONDS = 60  # images that are further apart are stills, however regular


def get_lowercase_name(path: Path) -> str:
    """Return `path.name.lower()` without parsing the path, which takes 0.3 s for 50,000 files."""
    return str(path).rpartition(os.sep)[2].lower()


def natural_sort_key(path: Path) -> tuple[str | int, ...]:
    """Return a sort key that orders digit sequences numerically: 2 before 10."""
    parts: list[str | int] = DIGITS_PATTERN.split(get_lowercase_name(path))
    parts[1::2] = map(int, parts[1::2])
    return tuple(parts)  # the garbage collector stops tracking a tuple of strings and numbers


def sort_frame_files(paths: Iterable[Path]) -> list[Path]:
    """Sort by the timestamps in the names if all have one, and otherwise in natural order."""
    paths = sorted(paths, key=natural_sort_key)
    if (parsed := _parse_times(paths)) is None:
        return paths
    return [paths[index] for index in np.argsort(parsed[1], kind="stable")]


def group_frame_files(paths: Iterable[Path]) -> list[list[Path]]:
    """Group files whose names differ only in their timestamp or last number, each in frame order.

    `paths` must be in natural order. A long pause between timestamps starts another group.
    """
    groups: list[list[Path]] = []
    for candidates in _group_by_name(paths, NUMBER_PATTERN):
        if (parsed := _parse_times(candidates)) is None:
            groups += _group_by_name(candidates, LAST_NUMBER_PATTERN)
            continue
        # A counter before the timestamp is part of the frame's name, not of the recording's.
        prefixes = {parsed[0].sub("#", path.stem.lower()) for path in candidates}
        has_counter = len(prefixes) == len(candidates) > 2
        for members in [candidates] if has_counter else _group_by_name(candidates, parsed[0]):
            groups += _split_at_pauses(sort_frame_files(members))
    return groups


def has_leading_counter(paths: Sequence[Path]) -> bool:
    """Return whether three or more names differ only in their numbers, as 1_cam0 and 2_cam0 do."""
    if len(paths) < 3 or len(_group_by_name(paths, NUMBER_PATTERN)) > 1:
        return False
    return (parsed := _parse_times(paths)) is None or parsed[0] is not CLOCK_PATTERN


def _group_by_name(paths: Iterable[Path], variable_pattern: re.Pattern[str]) -> list[list[Path]]:
    """Group the names that are equal apart from `variable_pattern`, keeping their order."""
    groups: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for path in paths:
        stem, _, suffix = get_lowercase_name(path).rpartition(".")
        groups[variable_pattern.sub("#", stem), suffix].append(path)
    return list(groups.values())


def _parse_times(paths: Sequence[Path]) -> tuple[re.Pattern[str], list[float]] | None:
    """Return the timestamp pattern that all names match, and their times in seconds."""
    stems = [get_lowercase_name(path).rpartition(".")[0] for path in paths]
    clocks = list(filter(None, takewhile(bool, map(CLOCK_PATTERN.search, stems))))
    if len(clocks) == len(stems):
        try:
            return CLOCK_PATTERN, _convert_clock_times(clocks)
        except ValueError:  # not a calendar date
            return None
    if not any("." in stem or "," in stem for stem in stems):
        return None
    texts = [match[0] for stem in stems if (match := DECIMAL_PATTERN.search(stem))]
    if len(texts) < len(stems) or all(map(str.isdecimal, texts)):
        return None
    times = [float(text.replace(",", ".")) for text in texts]
    is_counter = len(set(times)) < len(set(texts))  # 1.1 beside 1.10
    return None if is_counter else (DECIMAL_PATTERN, times)


def _convert_clock_times(clocks: Sequence[re.Match[str]]) -> list[float]:
    """Convert to seconds. Without dates, a gap of over 12 hours means that midnight passed."""
    times = []
    for clock in clocks:
        day_count = date(*map(int, clock.group(1, 2, 3))).toordinal() if clock["year"] else 0
        minute_count = 60 * int(clock["hour"]) + int(clock["minute"])
        seconds = float(f"{clock['second']}.{clock['fraction'] or 0}")
        times.append(day_count * DAY_SECONDS + 60 * minute_count + seconds)
    gaps = np.diff(ordered_times := sorted(times))
    if len(gaps) and max(times) < DAY_SECONDS and gaps.max() > DAY_SECONDS / 2:
        end = ordered_times[gaps.argmax()]
        return [time + DAY_SECONDS * (time <= end) for time in times]
    return times


def _split_at_pauses(paths: list[Path]) -> list[list[Path]]:
    if len(paths) < 2 or (parsed := _parse_times(paths)) is None:
        return [paths]
    intervals = np.diff(parsed[1])
    max_pause = MAX_PAUSE_INTERVALS * np.quantile(intervals, 0.5, method="lower")
    if parsed[0] is CLOCK_PATTERN:
        max_pause = np.clip(max_pause, MAX_CLOCK_PAUSE_SECONDS, MAX_CLOCK_INTERVAL_SECONDS)
    starts = [0, *np.flatnonzero(intervals > max_pause) + 1]
    return [paths[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
