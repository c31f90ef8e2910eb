"""Property-based tests: a random table in a random dialect is read back unchanged."""

import csv
import gzip
import io

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from app.errors import TooLargeError
from app.readers.options import DELIMITERS
from core.errors import InputError
from tests.app.readers.helpers import make_workbook, read_table
from tests.app.readers.test_formats import FILES

SEEDED = settings(derandomize=True, max_examples=200, deadline=None, database=None)
WORDS = st.text(" abéÖßç,;|\t\n\"'\\-", max_size=6).map(lambda middle: f"w{middle}d")
NUMBERS = st.builds(lambda units, digits: units / 10**digits, st.integers(-(10**7), 10**7), st.integers(0, 4))
STYLES = {  # the decimal mark, and the thousands separator
    "plain": (".", ""),
    "english": (".", ","),
    "comma": (",", ""),
    "german": (",", "."),
    "french": (",", "\u00a0"),
    "swiss": (".", "'"),
}


@st.composite
def generate_tables(draw):
    rows = draw(st.integers(1, 8))
    table = {"label": draw(st.lists(st.sampled_from(["ill", "well"]), min_size=rows, max_size=rows))}
    for index, values in enumerate(draw(st.lists(st.sampled_from([WORDS, NUMBERS]), min_size=1, max_size=4))):
        name = draw(st.sampled_from(["c", "Größe, cm ", "a b;"])) + str(index)
        table[name] = [draw(values), *draw(st.lists(st.none() | values, min_size=rows - 1, max_size=rows - 1))]
    return dict(draw(st.permutations(list(table.items()))))


def format_value(value, style, missing):
    if not isinstance(value, float):
        return missing if value is None else value
    mark, separator = STYLES[style]
    return f"{value:,.4f}".rstrip("0").rstrip(".").translate({ord("."): mark, ord(","): separator})


def read_with_retries(data, correct_options, options):
    """Read `data`, and add one of `correct_options` to `options` only after an ambiguity error has named it."""
    while True:
        try:
            return read_table(data, **options)
        except InputError as error:
            name = error.options[0] if error.code.startswith("ambiguous_") else None
            if name is None or name in options:
                raise
            options[name] = correct_options[name]


@SEEDED
@given(
    table=generate_tables(),
    style=st.sampled_from(list(STYLES)),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    missing=st.sampled_from(["", "NA", "N/A", "null", "?"]),
    padding=st.sampled_from(["{}", " {} "]),
    extras=st.sets(st.sampled_from(["title", "empty lines", "empty rows", "trailing separator", "gzip"])),
)
def test_delimited_text_round_trip(table, style, delimiter, ending, quoting, encoding, missing, padding, extras):
    columns = [
        [format_value(value, style, missing if isinstance(values[0], float) else "") for value in values]
        for values in table.values()
    ]
    lines = ["Patients of March", ""] if "title" in extras else []
    for row in [list(table), *zip(*columns, strict=True)]:
        line = io.StringIO()
        cells = [padding.format(cell) for cell in row] + [""] * ("trailing separator" in extras)
        csv.writer(line, delimiter=delimiter, quoting=quoting).writerow(cells)
        lines += [line.getvalue().removesuffix("\r\n")] + [""] * ("empty lines" in extras)
        lines += [delimiter * (len(cells) - 1)] * ("empty rows" in extras)
    data = ending.join([*lines, ""]).encode(encoding)
    data = gzip.compress(data) if "gzip" in extras else data
    # Without a decimal comma or a semicolon in the file, 1.234 is a decimal.
    cells = [
        cell
        for values, column in zip(table.values(), columns, strict=True)
        if isinstance(values[0], float)
        for cell in column
    ]
    assume(style != "german" or delimiter == ";" or any("," in cell for cell in cells))

    correct_options = {
        "decimal": "point" if STYLES[style][0] == "." else "comma",
        "delimiter": next(name for name, character in DELIMITERS.items() if character == delimiter),
    }
    # A code page cannot be detected reliably from random letters.
    result = read_with_retries(data, correct_options, {"encoding": "windows-1252"} if encoding == "cp1252" else {})
    assert result.columns == table


@settings(SEEDED, max_examples=25)
@given(generate_tables())
def test_workbook_round_trip(table):
    assert read_table(make_workbook(Sheet=[list(table), *zip(*table.values(), strict=True)])).columns == table


@SEEDED
@given(st.sampled_from([*FILES.values(), b'a;b\r\n"x";1,5\r\ny;2\r\n']), st.data())
def test_corrupted_file_is_read_or_rejected_with_specific_code(original, data):
    corrupted = bytearray(original)
    for _ in range(data.draw(st.integers(1, 3))):
        offset = data.draw(st.integers(0, len(corrupted) - 1))
        corrupted[offset : offset + data.draw(st.integers(0, 1))] = data.draw(st.binary(min_size=1, max_size=2))
    try:
        result = read_table(bytes(corrupted))
    except (InputError, TooLargeError) as error:
        code = error.code
    else:
        code = None
        assert len({len(values) for values in result.columns.values()}) == 1
    assert code != InputError.code
