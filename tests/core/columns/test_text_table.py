import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from core.columns import CellError, Column, DecimalFormat, Schema, TextTable

CELLS = st.sampled_from(
    [None, "1", "-2.5", "2,5", "1,234", "1.234", " 7 ", "NA", "-", "1e3", "12%", "true", "inf", "x"]
)
SCHEMA = Schema(columns=tuple(Column(name=name, kind="numeric") for name in "abc"))


def encode_or_get_error(table):
    try:
        return SCHEMA.encode(table).X
    except CellError as error:
        return str(error)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=3), st.sets(st.integers(0, 2)))
def test_preparse_numbers_does_not_change_encoding(rows, commas):
    columns = [pa.array(["9,9", *cells], pa.string())[1:] for cells in zip(*rows, strict=True)]
    preparsed, unparsed = (
        TextTable("abc", len(rows), columns.__getitem__, dict.fromkeys(commas, DecimalFormat("comma")))
        for _ in range(2)
    )
    preparsed.preparse_numbers(range(3))
    np.testing.assert_equal(encode_or_get_error(preparsed), encode_or_get_error(unparsed))
