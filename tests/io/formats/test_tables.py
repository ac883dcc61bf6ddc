import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_pcle_sr import InputError, open_recording
from napari_pcle_sr.io.formats import tables

deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read_text(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return tables.read_table(path)

    return read_text


dialects = st.fixed_dictionaries(
    {
        "marks": st.sampled_from([",.", ", .", ";.", ";,", "\t.", "\t,", " ."]),
        "end": st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
        "title": st.sampled_from(["", "Probe 7 of 2024-03-01\n", "\ufeff", "Export\n\n"]),
        "quote": st.sampled_from(["", '"']),
        "case": st.sampled_from([str.lower, str.upper, str.title]),
    }
)


def format_table(rows, marks, end, title, quote, case):
    def format_cell(value):
        text = case(value) if isinstance(value, str) else f"{value:.2f}".replace(".", marks[-1])
        return f"{quote}{text}{quote}"

    return title + end.join(marks[:-1].join(map(format_cell, row)) for row in rows) + end


@deterministic
@given(dialects, st.integers(0, 99), st.permutations(range(4)), st.booleans())
def test_a_named_table_reads_the_same_however_it_is_saved(
    read_text, dialect, seed, order, transposed
):
    values = np.random.default_rng(seed).uniform(-50, 2000, (4, 9)).round(2)
    rows = [[["x", "y", "frame1", "frame2"][i], *values[i]] for i in order]
    table = read_text(format_table(rows if transposed else zip(*rows, strict=True), **dialect))
    assert np.array_equal([table["x"], table["y"], *table["signals"]], values)


@deterministic
@given(dialects, st.integers(0, 99), st.integers(2, 9), st.integers(2, 9), st.booleans())
def test_a_block_of_numbers_reads_the_same_however_it_is_saved(
    read_text, dialect, seed, height, width, has_header
):
    values = np.random.default_rng(seed).uniform(-50, 2000, (height, width)).round(2)
    header = [[f"f{column}" for column in range(width)]] * has_header
    assert np.array_equal(read_text(format_table([*header, *values], **dialect))[""], values)


@deterministic
@given(dialects, st.sampled_from(["fibre", "id", "time", "frame"]), st.permutations(range(4)))
def test_columns_with_headers_may_be_in_any_order(read_text, dialect, label, order):
    values = np.arange(12).reshape(3, 4) + 0.5
    columns = [[label, 2, 4, 6, 8], *([f"f{9 + i}", *values[i]] for i in range(3))]
    rows = zip(*(columns[i] for i in order), strict=True)
    assert np.array_equal(read_text(format_table(rows, **dialect))[""], values.T)


@pytest.mark.parametrize(
    ("header", "unit"),
    [
        ("y_center,x_center", None),
        ("cy,cx", None),
        ("YM,XM", None),
        ("Rows,Cols", None),
        ("axis-0,axis-1", None),  # napari's points
        ("centroid-0,centroid-1", None),  # scikit-image's regions
        ("# y x", None),  # NumPy's comment, above commas
        ("x y\ny,x", None),  # a title
        ("y [nm],x [nm]", 0.001),
        ("Y position (µm),X position (µm)", 1),
        ("y,x\nmm,mm", 1000),
    ],
)
def test_x_and_y_are_identified_by_headers(read_text, header, unit):
    table = read_text(f"{header}\n1.5,2.5\n3.5,4.5\n")
    assert (list(table["y"]), list(table["x"]), table.get("unit")) == ([1.5, 3.5], [2.5, 4.5], unit)


@pytest.mark.parametrize(
    "text",
    [
        ",y,1.5,3.5\n,x,2.5,4.5\n",
        "y (µm) x (µm)\n1.5 2.5\n3.5 4.5\n",
        "YM,XM,Y,X\n0,0,1.5,2.5\n0,0,3.5,4.5\n",
    ],
)
def test_positions_are_found_among_other_cells(read_text, text):
    table = read_text(text)
    assert (list(table["y"]), list(table["x"])) == ([1.5, 3.5], [2.5, 4.5])


@deterministic
@given(st.lists(st.sampled_from([*'xy019,,;;\t  .-e#"\n\n\n', "x,y\n", "1,2.5\n", "nan", "µm"])))
def test_any_text_gives_numbers_or_input_error(read_text, pieces):
    try:
        outcome = read_text("".join(pieces))
    except InputError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert outcome.startswith("table.csv")
        assert "damaged" not in outcome
    else:
        assert all(array.dtype == float and array.size for array in outcome.values())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (",0,1\n0,1.5,2.5\n1,3.5,4.5\n", [[1.5, 2.5], [3.5, 4.5]]),  # pandas, with its index
        ("0,1\n1.5,2.5\n3.5,4.5\n", [[1.5, 2.5], [3.5, 4.5]]),
        ("fibre,0,1,2\n1,5,6,7\n2,8,9,4\n", [[5, 6, 7], [8, 9, 4]]),
        ("time,a,b\n0.1,5,6\n0.2,7,8\n", [[5, 6], [7, 8]]),
        ("frame 10,frame 9\n1.5,2.5\n3.5,4.5\n", [[2.5, 1.5], [4.5, 3.5]]),
        ("signal\n1,5\n2,25\n", [[1.5], [2.25]]),
        ("signal\n1.5\nn/a\n2.5\n", [[1.5], [np.nan], [2.5]]),
        ("signal\nn/a\n1.5\n2.5\n", [[np.nan], [1.5], [2.5]]),
        ("n/a,2.5,1.5\nn/a,4.5,3.5\n", [[np.nan, 2.5, 1.5], [np.nan, 4.5, 3.5]]),
        ("f1,f2,f3\n1.5,2.5,\n3.5,4.5,\n", [[1.5, 2.5, np.nan], [3.5, 4.5, np.nan]]),
        ("f1,f2,f3\n1,2,3\n2,5,6\n3,9,7\n", [[1, 2, 3], [2, 5, 6], [3, 9, 7]]),
        ("time, fibre 0, fibre 1\n0.1, 5.5, 6.5\n", [[5.5, 6.5]]),
        ("Time series;;\n1,5;2,5;3,5\n", [[1.5, 2.5, 3.5]]),
        ("time,0.1,0.2\nfibre 1,5.5,6.5\nfibre 2,7.5,8.5\n", [[5.5, 6.5], [7.5, 8.5]]),
        (",f1,f2\n4,1.5,2.5\n7,3.5,4.5\n", [[1.5, 2.5], [3.5, 4.5]]),
        ("B,G,R\n1,2,3\n4,5,6\n", [[[3, 2, 1], [6, 5, 4]]]),
        ("1.5,,2.5\n3.5,,4.5\n", [[1.5, np.nan, 2.5], [3.5, np.nan, 4.5]]),
        ("1.234,5;2,5\n7,5;\N{MINUS SIGN}3\n", [[1234.5, 2.5], [7.5, -3]]),
        ('"1,234.5",2.5\n7.5,3\n', [[1234.5, 2.5], [7.5, 3]]),
    ],
)
def test_labels_are_not_data(read_text, text, expected):
    np.testing.assert_array_equal(read_text(text)[""], expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("12,5\n13,7\n", "may be one number or two"),
        ('a,b\n"2,280",17\n', "comma in '2,280' on line 2 may be decimal or mark thousands"),
        ("a;b\n2.280;17\n", "point in '2.280' on line 2 may be decimal or mark thousands"),
        ("x;y\n1,5;2.5\n", "decimal point, and line 2 a comma"),
        ("#REF!,2.5,3.5\n4.5,5.5,6.5\n", "Line 1 has text"),
        ("1.5,2.5,3.5\n4.5,5.5\n", "Line 2 has 2 cells where others have 3"),
        ("x,y\n1,2\n,3\n", "Line 3 has no position"),
        ("x,y,x\n1,2,3\n", "more than one x or y"),
        ("x (mm),y (um)\n1,2\n", "different units"),
        ("id,x,y\n1,2,3\nMean,2,3\n", "Line 3 is a summary"),
        ("fibre,signal\n2,0.5\n1,0.25\n", "out of order"),
        ("id,x,y\n2,0.5,1.5\n1,0.25,2.5\n", "out of order"),
        ("signal\n1.5\n#REF!\n2.5\n", "Line 3 has text"),
        ("1.5 2.5 3.5,a\n4.5 5.5 6.5,b\n", "line 1 a comma"),
        ("x,1,2,3\ny,4,,6\n", "Column 3 has no position"),
        ("frame,x,y,signal\n0,1,2,3\n0,4,5,6\n1,1,2,7\n1,4,5,8\n", "each frame a column"),
        ("x,y\n", "no numbers"),
        ("", "is empty"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(read_text, text, cause):
    with pytest.raises(InputError, match=f"^table.csv.*{cause}"):
        read_text(text)


def test_encodings(read_text):
    assert read_text("X (µm);Y (µm)\n1;2\n", "cp1252")["unit"] == 1
    with pytest.raises(InputError, match="not UTF-8"):
        read_text("x,y\n1,2\n", "utf-16")


def test_a_table_over_the_limit_is_refused(read_text, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 4)
    with pytest.raises(InputError, match="limit for text"):
        read_text("x,y\n1,2\n")


def test_too_many_rows_are_refused_before_they_are_parsed(read_text):
    with pytest.raises(InputError, match="more rows than the limit of 1,000,000"):
        read_text("1\n" * 1_000_100)


@pytest.mark.parametrize("transposed", [False, True])
def test_signals_find_their_positions_in_microns(tmp_path, fibre_recording, transposed):
    microns = fibre_recording.bundle.positions * 0.7 - 300
    np.savetxt(tmp_path / "Positions.CSV", microns, delimiter=";", header="Y_um;X_um", comments="")
    np.savetxt(
        tmp_path / "run.csv",
        fibre_recording.frames.T if transposed else fibre_recording.frames,
        delimiter=",",
    )
    recording = open_recording(tmp_path / "run.csv")
    assert np.array_equal(recording.frames, fibre_recording.frames)
    positions_um = recording.bundle.positions * recording.pixel_size
    assert positions_um - positions_um[0] == pytest.approx(microns - microns[0])


def test_empty_frame_column_keeps_its_index(read_text):
    table = read_text("x,y,frame 1,frame 2,frame 3\n1,2,3,,5\n6,7,8,,9\n")
    np.testing.assert_array_equal(table["signals"], [[3, 8], [np.nan, np.nan], [5, 9]])


@pytest.mark.parametrize(
    ("cell", "expected"), [('""', np.nan), ("\uff14\uff10\uff0e\uff15", 40.5), ("\uff0d2", -2)]
)
def test_first_cell_of_one_column_is_not_a_header(read_text, cell, expected):
    values = read_text(f"signal\n{cell}\n7.5\n8.5\n")[""]
    np.testing.assert_array_equal(values.ravel(), [expected, 7.5, 8.5])


def test_header_alone_is_refused(read_text):
    with pytest.raises(InputError, match="a header but no numbers"):
        read_text("id,x,y,frame 1,frame 2\n")
