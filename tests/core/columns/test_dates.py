from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.columns import AmbiguousDateError, format_date, infer_first_year, parse_date, parse_iso_dates

DAY = datetime(2024, 1, 31, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "value",
    ["2024-01-31", "2024/1/31", "31.01.2024", "1/31/2024", "1/31/24", "31 Jan 2024", "31-jan-24", "January 31st, 2024",
     "2024-01-31T01:00:00+01:00", "2024-01-31 00:00Z", "1/31/2024 12:00 AM", " 2024-01-31 ", date(2024, 1, 31)],
)  # fmt: skip
def test_parse_date_accepts_common_formats(value):
    assert parse_date(value, None) == DAY


@pytest.mark.parametrize("value", ["2024-13-01", "31/02/2024", "1.2.10", "20240131", 45322, "soon", "2024-01-31 25:00"])
def test_parse_date_returns_none_for_other_values(value):
    assert parse_date(value, None) is None


@pytest.mark.parametrize("value", ["2024-02", "Feb 2024", "february-2024"])
def test_month_is_parsed_as_first_day(value):
    assert format_date(parse_date(value, None)) == "2024-02-01"


def test_ambiguous_date_requires_order():
    with pytest.raises(AmbiguousDateError):
        parse_date("01/02/2024", None)
    assert [format_date(parse_date("01/02/2024", order)) for order in ("dmy", "mdy")] == ["2024-02-01", "2024-01-02"]
    assert parse_date("1/31/2024", "dmy") is None


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.datetimes(datetime(1800, 1, 1), datetime(2200, 1, 1)))
def test_parse_iso_dates_equals_parse_date(instant):
    assert (
        parse_iso_dates(pa.array([instant.isoformat()]))[0]
        == parse_date(instant.isoformat(), None)
        == parse_date(instant, None)
    )


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("when", range(1943, 2000)),
        ("when", range(1928, 2027)),
        ("when", range(1995, 2027)),
        ("expires", range(2025, 2040)),
        ("date_of_birth", range(1929, 1940)),
    ],
)
def test_infer_first_year_covers_all_years(name, years):
    first = infer_first_year(name, {year % 100 for year in years}, (), today=date(2027, 1, 1))
    assert first <= years[0] < years[-1] < first + 100
