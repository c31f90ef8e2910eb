import pytest

from tests.app.readers.helpers import raises_code, read_table


def make_csv(delimiter, *columns):
    rows = [[f"c{index}" for index in range(len(columns))], *zip(*columns, strict=True)]
    return "".join(
        delimiter.join([*(f'"{cell}"' if delimiter in cell else cell for cell in row), "x"]) + "\n" for row in rows
    )


def read_first_column(delimiter, *columns, **options):
    return read_table(make_csv(delimiter, *columns).replace("x\n", "label\n", 1), **options).columns["c0"]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,5", "1,234"], [1.5, 1.234]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["1,234.5", "1,234"], [1234.5, 1234]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1.5", "1.234"], [1.5, 1.234]),
        (["1,5", "2.5"], [1.5, 2.5]),
        (["1 234,5", "12\u00a0000"], [1234.5, 12000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["\u22121,5", "+2,5E3"], [-1.5, 2500]),
        (["$1,200.50", "-$3"], [1200.5, -3]),
        (["\uff11\uff12\uff0e\uff15", "3"], [12.5, 3]),
        (["12,5 %", "NA"], [0.125, None]),
    ],
)
def test_decimal_mark_from_own_column(delimiter, cells, numbers):
    assert read_first_column(delimiter, cells) == numbers


@pytest.mark.parametrize(
    ("delimiter", "cell", "other", "number"),
    [(";", "1,234", "0,5", 1.234), (";", "1.234", "0,5", 1234), (";", "1.234", "0.5", 1.234),
     (",", "1,234", "0.5", 1234), (",", "1.234", "7", 1.234), ("\t", "1.234", "7", 1.234),
     ("\t", "1.234", "0,5", 1234)],
)  # fmt: skip
def test_decimal_mark_from_other_columns(delimiter, cell, other, number):
    assert read_first_column(delimiter, [cell], [other]) == [number]


@pytest.mark.parametrize(
    ("delimiter", "cell", "others"),
    [
        (",", "1,234", []),
        (";", "1,234", ["7"]),
        (";", "1.234", []),
        (";", "1,234", ["0,5", "0.5"]),
        (",", "1.234", ["1,2"]),
    ],
)
def test_ambiguous_decimal_mark_requires_option(delimiter, cell, others):
    columns = [["7", cell], *([other, other] for other in others)]
    with raises_code("ambiguous_decimal_mark", "line 3", cell, options=["decimal"], column="c0"):
        read_first_column(delimiter, *columns)
    values = {read_first_column(delimiter, *columns, decimal=mark)[1] for mark in ("point", "comma")}
    assert values == {1.234, 1234}


def test_decimal_mark_from_last_row_of_large_file():
    numbers = read_table("a;b\n" + "1.234;x\n" * 300_000 + "1.234,5;x\n").columns["a"]
    assert (numbers[0], numbers[-1]) == (1234, 1234.5)


def test_dotted_thousands_among_decimal_points_are_reported():
    profile = read_table("a,b\n" + "".join(f"1.{n},x\n" for n in range(100, 120)) + "1.234.567,x\n").profile
    assert "'1.234.567'" in profile.columns[0].problem


def test_commas_in_text_column_are_not_ambiguous():
    assert read_table('a,b\n"1,234",1\nMain St,2\nElm St,3\n').columns["a"] == ["1,234", "Main St", "Elm St"]
