"""A CSV file gives the clean file's rows, or a message with the line, the cause and the fix."""

import csv
import random
import tracemalloc
from pathlib import Path

import pytest
from desflow.connectors.cells import cell_seconds
from desflow.connectors.tables import read_table

TRACES = Path(__file__).with_name("traces")
CLEAN = "time,name,fee\n1.5,Ann,1249.5\n2,Bo,80\n"
ROWS = [{"time": 1.5, "name": "Ann", "fee": 1249.5}, {"time": 2, "name": "Bo", "fee": 80}]


@pytest.fixture
def read(tmp_path):
    def read(content, columns=("time",), **options):
        path = tmp_path / "trace.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [row for _, row in read_table(path, columns, **options)]

    return read


SAME = {
    "clean": CLEAN,
    "byte order mark": '\ufeff"time"' + CLEAN[4:],
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal commas": "time;name;fee\n1,5;Ann;1.249,5\n2;Bo;80\n",
    "quoted decimal commas": 'time,name,fee\n"1,5",Ann,"1249,5"\n2,Bo,80\n',
    "thousands": 'time,name,fee\n1.5,Ann,"1,249.5"\n2,Bo,80\n',
    "spaced thousands": "time;name;fee\n1,5;Ann;1\xa0249,5\n2;Bo;80\n",
    "Swiss thousands": "time;name;fee\n1.5;Ann;1'249.5\n2;Bo;80\n",
    "titles": 'Visits, March\n"Exported" by us;;\nTime,10:30\n\n' + CLEAN,
    "blank rows": "\n,,\ntime,name,fee\n\n1.5,Ann,1249.5\n,,\n \n2,Bo,80\n\n",
    "empty columns": ",time,name,,fee,\n,1.5,Ann,,1249.5,\n,2,Bo,,80,\n",
    "spaces": ' TIME , name, fee\n 1.5 , "Ann", 1249.5\n2\xa0,Bo ,80',
    "total": CLEAN + "\n,Grand Total:,1329.5\nAverage,,664.75\n",
    "header again": CLEAN.replace("2,Bo", "time,name,fee\n2,Bo"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_gives_the_rows_of_the_clean_file(read, content):
    assert repr(read(content)) == repr(ROWS)


REFUSED = {
    "empty": ("", "found no table"),
    "no header": ("1,2\n3,4\n", "line 1: there is no header"),
    "missing column": ("Visits\ntiem,name\n1,a\n", "line 2: .*no column 'time'.*mean 'tiem'"),
    "column twice": ("time,time\n1,2\n", "line 1: 2 columns are called 'time'"),
    "extra cell": (CLEAN + "3,Cy,1,249\n", "line 4: the row has 4 cells.*quotes"),
    "open quote": (CLEAN + '3,"Cy,1\n4,Di,2\n', "line 4: a quoted cell"),
    "not UTF-8": (CLEAN.encode() + b"3,Zo\xeb,1\n", "line 4: .*encoding: cp1252"),
    "UTF-16": (CLEAN.encode("utf-16"), "line 1: .*encoding: utf-16"),
    "doubtful comma": ('time\n2\n"1,249"\n', "line 3: .*may mean 1249 or 1.249.*decimal:"),
    "doubtful point": ("time;a\n1.249;x\n", "line 2: .*may mean 1.249 or 1249"),
    "commas elsewhere": ("time\ta\n1.249\t0,5\n", "line 2: .*may mean"),
    "both marks": ("time;a\n1,5;x\n1.5;x\n1,249;x\n", "line 4: .*may mean"),
    "late evidence": ("time\n" + "1.249\n" * 10_001 + '"1,5"', "line 10003: .*different decimal"),
    "subtotal": ("a,time\nx,1\nx total,1\ny,2\n", "line 3: .*totals: skip"),
    "endless line": ("time\n" + "1," * 600_000, "line 2: a line may have"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_refuses_with_the_cause(read, content, message):
    with pytest.raises(ValueError, match=f"trace.csv.*{message}"):
        read(content)


def test_durations_as_excel_saves_them(caplog):
    rows = read_table(TRACES / "excel-durations.csv", ["handle time"])
    found = [(line, cell_seconds(row["handle time"])) for line, row in rows]
    assert found == [(4, 832), (5, 130), (7, 1249), (8, 309)]
    assert "line 9: left out the row 'Total'" in caplog.text


def test_an_option_settles_thousands():
    with pytest.raises(ValueError, match=r"line 4: .*decimal"):
        list(read_table(TRACES / "thousands.csv", ["seconds"]))
    for decimal, third in ((".", 1249), (",", 1.249)):
        rows = read_table(TRACES / "thousands.csv", ["seconds"], decimal=decimal)
        assert [row["seconds"] for _, row in rows] == [832, 130, third, 309]


@pytest.mark.parametrize(
    ("content", "times"),
    [
        ("time\n1.249\n", [1.249]),
        ('time,a\n1.249,"1,2"\n1.5,x\n', [1.249, 1.5]),
        ('time\n"1,249"\n2.5\n', [1249, 2.5]),
        ("time\n1,249\n2,5\n", [1.249, 2.5]),
        ("time;a\n1.249;0,5\n1.000.000;1\n", [1249, 1_000_000]),
    ],
)
def test_other_numbers_settle_a_doubt(read, content, times):
    assert [row["time"] for row in read(content)] == times


def test_a_doubt_in_a_column_that_is_not_read_does_not_matter(read):
    assert read('time,a\n1,"1,249"\n', others=False) == [{"time": 1}]


@pytest.mark.parametrize(
    "text",
    ["007", "00.5", "nan", "1_000", "1e999", "9" * 30, "192.168.100.200", "-", ".", "\u0661", ""],
)
def test_text_that_looks_like_a_number_stays_text(read, text):
    assert read(f"time,code\n1,{text}\n") == [{"time": 1, "code": text}]


@pytest.mark.parametrize("text", ["$12.5", "12 €", "5%", "(12.5)", "12.5-"])
def test_a_formatted_number_stays_text_with_one_warning(read, caplog, text):
    assert read(f"time,fee\n1,{text}\n2,{text}\n")[1]["fee"] == text
    assert caplog.text.count("is read as text") == 1


def test_no_column_hides_another(read):
    assert read(",time,a,a\n0,1,2,3\n") == [{"column_1": 0, "time": 1, "a": 2, "a_4": 3}]


def test_options_for_totals_and_encodings(read):
    content = "firm,time\nTotal,1\nZoë,2\n".encode("cp1252")
    assert len(read(content, encoding="cp1252", totals="keep")) == 2
    assert read(content, encoding="cp1252", totals="skip") == [{"firm": "Zoë", "time": 2}]


def test_a_stray_quote_that_swallows_a_row_is_reported(read, caplog):
    read('time,a,b\n1,x,"\n2,y,"\n')
    assert "line 2: a quoted cell runs over lines" in caplog.text


def test_the_header_is_found_with_no_column_named(read):
    assert read("Visits\n\n" + SAME["decimal commas"], columns=()) == ROWS


@pytest.mark.parametrize(
    ("cell", "unit", "seconds"),
    [
        *[(832, 1, 832), (2, 60, 120), ("05", 60, 300), ("0:13:52", 60, 832), ("13 min", 60, 780)],
        *[("1,5 h", 1, 5400), ("13:52", 60, 832), ("1:30", 3600, 5400), ("13:52,5", 1, 832.5)],
        *[("26:00:00", 1, 93600), ("1 day, 2:00:00", 1, 93600)],
    ],
)
def test_a_cell_as_seconds(cell, unit, seconds):
    assert cell_seconds(cell, unit) == seconds


@pytest.mark.parametrize("cell", ["13:52", "1,249 s", "0:61:00", "n/a", "nan", "", None, True])
def test_a_cell_that_is_no_certain_duration(cell):
    with pytest.raises(ValueError, match=r"expected|empty|hours or with minutes"):
        cell_seconds(cell)


def test_memory_does_not_grow_with_the_file(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text("time,note\n" + f"1,{'x' * 500}\n" * 10_000)
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_table(path, ["time"])) == 10_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


def test_any_table_that_a_program_writes_comes_back(tmp_path):
    rng, path = random.Random(1), tmp_path / "trace.csv"
    for _ in range(200):
        rows = [
            {"time": round(rng.uniform(0, 9999), 2), "n": rng.randrange(-9, 9999)}
            | {"note": f"a{''.join(rng.choices(',;| ' + chr(9) + chr(10) + chr(34), k=4))}z"}
            for _ in range(rng.randint(1, 5))
        ]
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=rng.choice(",;\t|"))
            writer.writeheader()
            writer.writerows(rows)
        assert [row for _, row in read_table(path, ["time"])] == rows


def test_damaged_files_give_rows_or_a_message(read):
    rng, outcomes = random.Random(2), set()
    pieces = [*(bytes([byte]) for byte in b',;\t"\n\r .-+e01:\0\xff'), b"Total", b"9" * 5000]
    for _ in range(1500):
        content = bytearray(rng.choice(list(SAME.values())).encode())
        for _ in range(rng.randint(1, 5)):
            at = rng.randrange(len(content))
            content[at : at + rng.randint(0, 2)] = rng.choice(pieces)
        try:
            outcomes.add(all("time" in row for row in read(bytes(content))))
        except ValueError as error:
            assert "trace.csv" in str(error)
            assert len(str(error)) < 1000
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
