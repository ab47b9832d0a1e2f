"""Every way of saving one table must give that table."""

import csv
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from uvdro._io.tables import limits, read_table

HEADER = ["id", "Net income", "ratio", "smoker", "city", "note"]
ROWS = [
    ["a1", "1234.5", "0.25", "yes", "Zürich", 'said "no", twice; then left'],
    ["a2", "-20000", "1.125", "no", "None", "two\nlines"],
    ["a3", "", "2.5", "yes", "NA", "NA"],
    ["a4", "1234567.75", "", "", "Zürich", "café"],
]
QUESTIONS = ["id", "Your income, net?", "Your ratio", "Do you smoke?", "Where?", "Why?"]
IMPORT_IDS = [f'{{"ImportId":"QID{k}"}}' for k in range(6)]
EXPECTED = {
    "income": [1234.5, -20000, np.nan, 1234567.75],
    "ratio": [0.25, 1.125, 2.5, np.nan],
    "smoker": [1, 0, 1, np.nan],
    "city": ["zürich", "none", "na", "zürich"],
    "note": [row[5] for row in ROWS],
}


def text(header=HEADER, rows=ROWS, number=str, **dialect):
    stream = io.StringIO()
    writer = csv.writer(stream, **{"lineterminator": "\n"} | dialect)
    writer.writerow(header)
    writer.writerows([[row[0], number(row[1]), number(row[2]), *row[3:]] for row in rows])
    return stream.getvalue()


def grouped(thousands, point):
    marks = str.maketrans({",": thousands, ".": point})
    return lambda cell: f"{float(cell):,}".translate(marks) if cell else ""


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def typed_rows():
    return [[row[0], *(float(c) if c else None for c in row[1:3]), *row[3:]] for row in ROWS]


def workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


VARIANTS = {
    "clean": lambda: text(),
    "tabs": lambda: text(delimiter="\t"),
    "semicolons": lambda: text(delimiter=";"),
    "pipes": lambda: text(delimiter="|"),
    "sep line": lambda: "sep=;\n" + text(delimiter=";"),
    "decimal comma": lambda: text(delimiter=";", number=grouped("", ",")),
    "decimal comma, quoted": lambda: text(number=grouped("", ",")),
    "thousands commas": lambda: text(number=grouped(",", ".")),
    "thousands points": lambda: text(delimiter=";", number=grouped(".", ",")),
    "thousands spaces": lambda: text(delimiter=";", number=grouped("\u202f", ",")),
    "thousands apostrophes": lambda: text(number=grouped("'", ".")),
    "currency": lambda: text(number=lambda cell: cell and cell + " €"),
    "minus sign": lambda: text(number=lambda cell: cell.replace("-", "\N{MINUS SIGN}")),
    "all quoted": lambda: text(quoting=csv.QUOTE_ALL),
    "padded numbers": lambda: text(number=lambda cell: f" {cell} "),
    "crlf": lambda: text().replace("\n", "\r\n"),
    "cr": lambda: text().replace("\n", "\r"),
    "no final newline": lambda: text().rstrip(),
    "bom": lambda: text().encode("utf-8-sig"),
    "utf-16": lambda: text(delimiter="\t").encode("utf-16"),
    "utf-16 big-endian": lambda: ("\ufeff" + text()).encode("utf-16-be"),
    "windows-1252": lambda: text().encode("cp1252"),
    "empty rows": lambda: "\n" + text().replace("a2,", ",,,,,\n\na2,") + "\n\n",
    "title": lambda: "Survey, spring; final\n\n" + text(),
    "padded title": lambda: "Survey,,,,,\nBy,A. N.,,,,\n" + text(),
    "title wider than the table": lambda: "# By A, B, C, D, E, F, G and H\n" + text(),
    "units": lambda: text().replace("a1,", ",[EUR],-,,,\na1,"),
    "totals": lambda: text() + "Total,1215802.25,3.875,,,\n",
    "trailing separator": lambda: text(lineterminator="\r\n").replace("\r\n", ",\n"),
    "empty cells left off": lambda: text(header=[*HEADER, "", ""]),
    "NUL padding": lambda: text().replace("café", "café\0\0"),
    "header twice": lambda: text(rows=ROWS[:2]) + text(rows=ROWS[2:]),
    "semicolons, all quoted": lambda: text(
        delimiter=";", number=grouped(".", ","), quoting=csv.QUOTE_ALL
    ),
    "qualtrics": lambda: text(rows=[QUESTIONS, IMPORT_IDS, *ROWS]),
    "qualtrics, two waves": lambda: "".join(
        text(rows=[QUESTIONS, IMPORT_IDS, *rows]) for rows in (ROWS[:2], ROWS[2:])
    ),
    "qualtrics tsv": lambda: text(rows=[QUESTIONS, IMPORT_IDS, *ROWS], delimiter="\t").encode(
        "utf-16"
    ),
    "qualtrics legacy": lambda: text(rows=[QUESTIONS, ["{'ImportId': 'QID1'}"] * 6, *ROWS]),
    "utf-32": lambda: text().encode("utf-32"),
    "header case": lambda: text(header=[f" {name.upper()} " for name in HEADER]),
    "header underscores": lambda: text(header=[name.replace(" ", "_") for name in HEADER]),
    "gzip": lambda: gzip.compress(text().encode()),
    "zip": lambda: zipped({"d/t.csv": text(), "__MACOSX/d/._t.csv": "x", "README.txt": "x"}),
    "parquet": lambda: pd.DataFrame(typed_rows(), columns=HEADER).to_parquet(),
    "xlsx": lambda: workbook(data=[HEADER, *typed_rows()]),
    "xlsx of text": lambda: workbook(data=[HEADER, *ROWS]),
    "xlsx, later sheet": lambda: workbook(
        about=[["Read me"], ["first"]], data=[["Title"], [], HEADER, *typed_rows()]
    ),
} | {
    f"missing as {mark}": lambda mark=mark: text(number=lambda cell: cell or mark)
    for mark in ("?", "NA", "n/a", "NaN", "null", "None", "-", ".", "#N/A")
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_reads_as_the_clean_file(read, variant):
    table = read(VARIANTS[variant](), expect=["ratio"])
    assert len(table.names) == len(HEADER)
    found = {
        "income": table["net income"].numbers().tolist(),
        "ratio": table["ratio"].numbers().tolist(),
        "smoker": table["smoker"].flags(blank_is_no=table["smoker"].has_ticks).tolist(),
        "city": table["city"].category_keys().tolist(),
        "note": table["note"].text().tolist(),
    }
    np.testing.assert_equal(found, EXPECTED)


@pytest.mark.parametrize("variant", ["title", "padded title", "empty rows"])
def test_header_is_found_even_when_the_expected_name_is_mistyped(read, variant):
    with pytest.raises(ValueError, match=r"no column 'ratoi'. Did you mean 'ratio'"):
        read(VARIANTS[variant](), expect=["ratoi"])["ratoi"]


@pytest.mark.parametrize(
    ("variant", "remark"),
    [
        ("empty rows", "2 rows with no cells"),
        ("title", "1 row above the header"),
        ("totals", "totals, at row 6"),
        ("windows-1252", "Windows-1252"),
        ("qualtrics", "2 rows of further headings"),
        ("xlsx, later sheet", "sheet 'data'"),
    ],
)
def test_nothing_is_skipped_or_guessed_silently(read, variant, remark):
    assert remark in " ".join(read(VARIANTS[variant](), expect=["id"]).remarks)


@pytest.mark.parametrize("content", ["a;b\n1.234;x\n2.500;y\n", 'a,b\n"1,234",x\n"2,500",y\n'])
def test_ambiguous_decimal_mark_names_the_option(read, content):
    with pytest.raises(ValueError, match=r"row 2, column 'a'.*--decimal"):
        read(content)["a"].numbers()
    readings = {tuple(read(content, decimal=mark)["a"].numbers()) for mark in ".,"}
    assert readings == {(1.234, 2.5), (1234, 2500)}


@pytest.mark.parametrize(
    ("content", "value"),
    [("a,b\n1.234,1\n", 1.234), ("a;b\n1.234;0,5\n", 1234), ("a;b\n1.234;0.5\n", 1.234)],
)
def test_the_rest_of_the_file_settles_the_decimal_mark(read, content, value):
    assert read(content)["a"].numbers()[0] == value


@pytest.mark.parametrize("decimal", [None, ".", ","])
def test_typed_numbers_do_not_depend_on_the_decimal_mark(read, decimal):
    table = read(workbook(data=[["a", "b"], [1.234, "0,5"]]), decimal=decimal)
    assert table["a"].numbers()[0] == 1.234


def test_parquet_types(read):
    frame = pd.DataFrame(
        {
            "big": pd.array([2**60 + 1, None], dtype="Int64"),
            "single": np.array([0.1, 1.234], dtype=np.float32),
            "flag": pd.array([True, None], dtype="boolean"),
            "kind": pd.Categorical(["NA", None]),
            "nested": [["a"], ["b", "c"]],
        },
        index=pd.Index(["p", "q"], name="id"),
    )
    table = read(frame.to_parquet())
    assert table["id"].ids().tolist() == ["p", "q"]
    assert table["big"].ids().tolist() == [str(2**60 + 1), ""]
    assert table["single"].numbers().tolist() == [0.1, 1.234]
    np.testing.assert_array_equal(table["flag"].flags(blank_is_no=False), [1, np.nan])
    assert table["kind"].labels().tolist() == ["NA", None]


def test_floats_are_read_exactly(read):
    values = np.random.default_rng(0).normal(size=50) * 10.0 ** np.arange(-25, 25)
    table = read("x\n" + "\n".join(map(repr, values.tolist())))
    np.testing.assert_array_equal(table["x"].numbers(), values)


@pytest.mark.parametrize("typo", ["3O", "1.2.3", "inf", "1e999", '"2,5"', "1_0", "4 kg"])
def test_a_typo_gives_its_row_and_cell(read, typo):
    column = read(f"Title\n\nx,y\n1.5,a\n\n{typo},b\n2.5,c\n")["x"]
    assert column.is_numeric
    with pytest.raises(ValueError, match=f"row 6, column 'x': '{typo.strip(chr(34))}' is not"):
        column.numbers()


def test_two_codings_of_a_flag_in_one_column(read):
    column = read("k,flag\na,Y\nb,N\nc,1\nd, \ne,?\n")["flag"]
    np.testing.assert_array_equal(column.flags(blank_is_no=column.has_ticks), [1, 0, 1, 0, np.nan])
    assert len(set(column.labels()[:4])) == 2


def test_labels_take_their_commonest_spelling(read):
    table = read("a,b\nBronx,1.0\nbronx. ,1\nBronx,2.0\n?,3\n")
    assert table["a"].labels().tolist() == ["Bronx", "Bronx", "Bronx", None]
    assert table["b"].labels().tolist() == ["1", "1", "2", "3"]


def test_file_without_a_header(read):
    with pytest.raises(ValueError, match="--no-header"):
        read("1,2,x\n3,4,y\n", expect=["column2"])
    assert read("1,2,x\n3,4,y\n", header_row=0)["column2"].numbers().tolist() == [2, 4]


def test_names_that_differ_only_in_case_need_their_exact_spelling(read):
    table = read("ab,AB\n1,2\n")
    assert table["AB"].numbers()[0] == 2
    with pytest.raises(ValueError, match="Spell it exactly"):
        table["Ab"]


BAD_FILES = {
    "is empty": lambda: " \n",
    "no rows below": lambda: "a,b\n",
    "row 3, has 3 cells": lambda: "a,b\n1,2\n3,4,5\n6,7\n",
    "row 3, has 2 cells": lambda: "a,b,c\n1,2,3\n4,5",
    "row 3, has 1 cell": lambda: "a,b,c,d\n1,2,3,4\nSource: a survey\n",
    "row 2: a quotation mark": lambda: 'a,b\n1,"open\n2,x\n3,"y"\n',
    "row 3: a quotation mark": lambda: 'a,b\n1,x\n2,"cut of',
    "is JSON": lambda: '[{"a": 1}]',
    "expected encoding.*encoding=utf-16-le": lambda: "a,b\n1,2\n".encode("utf-16-le"),
    "damaged": lambda: gzip.compress(text().encode())[:-20],
    "holds 2 files": lambda: zipped({"a.csv": "a\n1", "b.csv": "a\n1"}),
    "--sheet": lambda: workbook(one=[["a"], [1]], two=[["a"], [2]]),
    "not a readable xlsx": lambda: zipped({"[Content_Types].xml": "<"}),
    "not a readable Parquet": lambda: VARIANTS["parquet"]()[:-20],
    "damaged or encrypted": lambda: b"\xd0\xcf\x11\xe0\xa1\xb1",
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_file_names_the_cause(read, message):
    with pytest.raises(ValueError, match=message):
        read(BAD_FILES[message](), expect=["a"])


@pytest.mark.parametrize("variant", ["clean", "gzip", "zip", "parquet", "xlsx"])
@pytest.mark.parametrize(("unit", "limit"), [("rows", 3), ("columns", 5), ("cells", 23)])
def test_limits_hold_in_every_format(read, monkeypatch, variant, unit, limit):
    monkeypatch.setitem(limits.LIMITS, unit, limit)
    with pytest.raises(ValueError, match=f"more than {limit} {unit}"):
        read(VARIANTS[variant]())


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped({"a.csv": content})])
def test_size_is_limited_after_decompression(read, monkeypatch, pack):
    monkeypatch.setitem(limits.LIMITS, "bytes", 10_000)
    with pytest.raises(ValueError, match="decompressed, has more than 10,000 bytes"):
        read(pack(b"1,2\n" * 100_000))


@pytest.mark.real_data
def test_police_flags_in_both_codings(data_home):
    table = read_table(data_home / "sqf/sqf-2014-csv.zip")
    raw = pd.read_csv(data_home / "sqf/sqf-2014-csv.zip", dtype=str)
    assert len(table) == 45_787
    for name in ("cs_furtv", "ac_incid", "sb_admis"):
        flags = table[name].flags(blank_is_no=table[name].has_ticks)
        np.testing.assert_array_equal(flags, raw[name].isin(["Y", "1"]))


def test_a_cell_that_spells_a_name_does_not_displace_a_header_with_a_gap(read):
    table = read(",smoker,y\n0,Y,2.5\n1,N,3.5\n", expect=["y"])
    assert table["y"].numbers().tolist() == [2.5, 3.5]


def test_a_round_thousand_is_not_a_padded_whole_number(read):
    column = read('a,b\n"1,000",x\n0,x\n7.0,x\n')["a"]
    assert column.ids().tolist() == column.labels().tolist() == ["1,000", "0", "7"]
    assert not read('a,b\n"1,000",x\n0,x\n')["a"].is_flag


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("3 12\N{SUPERSCRIPT ONE} 5", "row 3.*not a number"),
        ("12% 15 0", "row 3.*no percent sign"),
        ("$12 15 3£", r"sign \$.*sign £"),
        ("0.5% ¥1", "sign %.*sign ¥"),
    ],
)
def test_a_cell_that_would_parse_to_the_wrong_size_is_refused(read, cells, message):
    with pytest.raises(ValueError, match=message):
        read("\n".join(["a", *cells.split()]))["a"].numbers()


def test_rows_joined_by_two_stray_quotes_are_refused(read):
    with pytest.raises(ValueError, match="row 2: two quotation marks join 3 lines"):
        read('a,b,note\n1,2,"\n3,4,fine\n5,6,"\n7,8,fine\n')
    assert len(read('a,note\n1,"fell, hard\nthen rose, slowly\nand left, alone"\n')) == 1


def test_a_first_row_of_missing_values_is_a_row(read):
    assert len(read("a,b\n-,-\n1,2\n3,4\n")) == 3


@pytest.mark.parametrize("word", ["½", "µm", "Ærø", "™", "Ã", "±2", "\x1b[2J°", "👩‍🔧", "래니"])
def test_short_utf8_is_never_taken_for_windows_1252(read, word):
    assert read(f"id,note\n0,{word}\n")["note"].text()[0] == word


@pytest.mark.parametrize("ending", ["\n", ""])
def test_rows_may_stop_before_their_empty_cells(read, ending):
    table = read("a,b,why\n1,2\n3,4,late\n5,6" + ending)
    assert table["why"].text().tolist() == ["", "late", ""]
    assert table.remarks == ["Padded 2 short rows, from row 2."]


def test_a_cut_off_row_is_caught_among_short_ones(read):
    with pytest.raises(ValueError, match=r"row 4, has 1 cell.*cut off"):
        read("a,b,why\n1,2\n3,4,late\n5")


def test_the_expected_names_settle_the_separator(read):
    uneven = 'a;b;c\n1,5\n2,5;"x"\n3,5;"y";z\n'
    assert read(uneven, expect=["a"])["a"].numbers().tolist() == [1.5, 2.5, 3.5]
    assert read("a\n1,5\n2,25\n", expect=["a"])["a"].numbers().tolist() == [1.5, 2.25]


def test_a_very_long_cell(read):
    limit = csv.field_size_limit()
    assert len(read(f'a,b\n1,"{"long, " * 50_000}"\n')["b"].text()[0]) == 299_999
    assert csv.field_size_limit() == limit


def test_repeated_names(read):
    table = read("a,b,a,b\n1,2,1.0,3\n")
    assert table.names == ["a", "b", "b.1"]
    assert table["b.1"].numbers()[0] == 3
    assert table["a.1"] is table["a"]  # for a model whose training file had them differ


def test_data_in_the_form_of_the_adult_table(read):
    rows = "30, Private, 0, 0, Clerk, Cuba, <=50K.\n41, Private, 0, 9, ?, Cuba, >50K.\n"
    with pytest.raises(ValueError, match="--no-header"):
        read(rows, expect=["income"])
    table = read("|1x3 Cross validator\n" + rows, header_row=0)
    assert table["column7"].category_keys().tolist() == ["<=50k", ">50k"]


@pytest.mark.parametrize("question", ["Response ID", "Antwort-ID"])
def test_a_qualtrics_workbook_has_one_extra_row(read, question):
    rows = [["ResponseId", "Q1"], [question, "How old?"], ["R_a", 30], ["R_b", 41]]
    assert read(workbook(data=rows))["Q1"].numbers().tolist() == [30, 41]


def test_a_formula_with_no_saved_value_is_no_blank(read):
    rows = [["a", "b"], [1, 2], [2, "=A3*2"], [3, None], ["Total", "=SUM(B2:B4)"]]
    table = read(workbook(data=rows))
    assert table["a"].numbers().tolist() == [1, 2, 3]
    for reading in (table["b"].numbers, table["b"].labels, table["b"].notes):
        with pytest.raises(ValueError, match=r"row 3, column 'b'.*formula"):
            reading()


def test_a_formula_that_gave_empty_text_is_a_blank(read):
    with zipfile.ZipFile(io.BytesIO(workbook(data=[["a", "b"], [1, '=""'], [2, 5]]))) as book:
        parts = {
            n: book.read(n).replace(b'<c r="B2"', b'<c r="B2" t="str"') for n in book.namelist()
        }
    np.testing.assert_array_equal(read(zipped(parts))["b"].numbers(), [np.nan, 5])


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#SPILL!", "#NV"])
def test_a_spreadsheet_error_is_missing_in_any_column(read, error):
    column = read(f"k,v\n1,low\n2,{error}\n")["v"]
    assert column.labels().tolist() == ["low", None]
    assert column.notes().tolist() == [["low"], []]


def test_codes_for_missing_values(read):
    content = "a,b,f,k\n-999.00,99,1,Refused\n99,-9.99e2,-999,x\n1.5,2,1,y\n"
    table = read(content, na_values=["-999", "B=99", "refused", "-1"])
    np.testing.assert_array_equal(table["a"].numbers(), [np.nan, 99, 1.5])
    np.testing.assert_array_equal(table["b"].numbers(), [np.nan, np.nan, 2])
    np.testing.assert_array_equal(table["f"].flags(blank_is_no=True), [1, np.nan, 1])
    assert table["k"].labels().tolist() == [None, "x", "y"]


def test_lists_and_nulls_in_parquet(read):
    frame = pd.DataFrame({"why": [["dark", None, "late"], None, []], "n": [1, 2, 3]})
    assert read(frame.to_parquet())["why"].notes().tolist() == [["dark", "late"], [], []]


def test_a_title_above_a_single_column(read):
    assert read("Report\n\na\n1\n2\n", expect=["a"])["a"].numbers().tolist() == [1, 2]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", [*"#$%*_@'~°«€é", "charset=cp1252", "coding: utf-8"])
def test_the_first_characters_do_not_decide_the_encoding(read, name, encoding):
    table = read(f"{name},note\n1,café\n".encode(encoding))
    assert (table.names, list(table["note"].text())) == ([name, "note"], ["café"])


def test_the_oldest_qualtrics_layout(read):
    table = read("V1,V2,Q1,\nResponseID,ResponseSet,Your age?,\nR_a,Default,31,\nR_b,Default,45,\n")
    assert table["Q1"].numbers().tolist() == [31, 45]
