import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from core.columns import Column, Schema
from core.errors import InputError

SCHEMA = Schema(
    columns=(
        Column(name="age", kind="numeric"),
        Column(name="pain", kind="categorical", categories=("mild", "None", "2")),
        Column(name="seen", kind="date", date_order="dmy"),
    )
)
NUMERIC = Schema(columns=(Column(name="a", kind="numeric"), Column(name="b", kind="numeric")), skipped=(1,))
ROW = {"age": 1, "pain": "mild", "seen": None}
NAN = np.nan


def test_encode_rows_by_name_and_kind():
    X, warnings = SCHEMA.encode_rows(
        [
            {"seen": "02/01/1970", "extra": [1], "pain": " MILD", "age": 1_700_000_000.25},
            {"AGE ": "7", "Pain": 2.0, "Seen": "1970-01-01T00:01:00"},
            {"age": "N/A", "pain": "none", "seen": ""},
            {"age": None, "pain": "?", "seen": None},
            {"age": True, "pain": "sharp", "seen": "null"},
        ]
    )
    assert_array_equal(X, [[1_700_000_000.25, 0, 86_400], [7, 2, 60], [NAN, 1, NAN], [NAN] * 3, [1, -1, NAN]])
    assert X.flags.c_contiguous
    (warning,) = warnings
    assert all(value in warning for value in ("'pain'", "'sharp'"))


def get_error(encode, data):
    with pytest.raises(InputError) as raised:
        encode(data)
    return raised.value


@pytest.mark.parametrize(
    ("column", "value", "code"),
    [
        ("age", "old", "not_a_number"),
        ("age", "1_000", "not_a_number"),
        ("age", [1], "not_a_number"),
        ("age", float("inf"), "number_out_of_range"),
        ("age", -1e300, "number_out_of_range"),
        ("age", 10**400, "number_out_of_range"),
        ("pain", {"a": 1}, "not_a_scalar"),
        ("seen", "1/31/2024", "not_a_date"),
        ("seen", 45322, "not_a_date"),
    ],
    ids=range(9),
)
def test_invalid_value_error(column, value, code):
    error = get_error(SCHEMA.encode_rows, [ROW, ROW | {column: value}])
    for copy in (error, pickle.loads(pickle.dumps(error))):
        assert (copy.code, copy.details, copy.row) == (code, {"column": column}, 1)
        assert all(part in str(copy) for part in (repr(column), "row 2", str(error.value)))


def test_missing_or_duplicate_columns():
    error = get_error(SCHEMA.encode_rows, [ROW, {"age": 1, "seen": None}])
    assert (error.code, error.details) == ("missing_columns", {"columns": ["pain"]})
    assert "row 2" in error.cause
    assert get_error(SCHEMA.encode, pd.DataFrame({"age": [1]})).details == {"columns": ["pain", "seen"]}
    assert get_error(NUMERIC.encode, pd.DataFrame([[1, 2, 3]], columns=[*"aab"])).code == "duplicate_columns"


def test_encode_array_with_or_without_skipped_columns():
    for array in (np.array([[1, 3]]), np.array([[1, 2, 3]], np.float32), sparse.csr_array([[1, 2, 3]]), [["1", "3"]]):
        assert_array_equal(NUMERIC.encode(array).X, [[1, 3]])
    assert get_error(NUMERIC.encode, np.ones((1, 4))).code == "column_count_mismatch"


@pytest.mark.parametrize("rows", [1, 100])
def test_encode_pandas_extension_types(rows):
    frame = pd.DataFrame(
        {
            "age": pd.array([None, 3], "Int64"),
            "pain": pd.Categorical(["2", None]),
            "seen": pd.to_datetime([None, "1970-01-01 01:00:01+01:00"]),
        }
    )
    X = SCHEMA.encode(pd.concat([frame] * rows)).X
    assert_array_equal(X, [[NAN, 2, NAN], [3, NAN, 1]] * rows)


def test_encode_wide_frame_with_text_column():
    numbers = np.arange(100.0 * 300).reshape(100, 300)
    frame = pd.DataFrame(numbers).add_prefix("c").assign(c150="word")
    columns = [Column(name=name, kind="categorical" if name == "c150" else "numeric") for name in frame]
    numbers[:, 150] = -1
    assert_array_equal(Schema(columns=columns).encode(frame.iloc[:, ::-1]).X, numbers)


def test_declared_missing_values():
    schema = Schema(columns=SCHEMA.columns, missing_values=("-999", "Refused"))
    X = schema.encode_rows([ROW | {"age": -999.0, "pain": "refused"}, ROW | {"age": "REFUSED"}]).X
    assert_array_equal(X[:, :2], [[NAN, NAN], [NAN, 0]])


def test_encode_no_rows():
    assert SCHEMA.encode_rows([]).X.shape == (0, 3)


def test_schema_json_and_pickle_round_trip():
    SCHEMA.encode_rows([ROW])
    for copy in (Schema.model_validate_json(SCHEMA.model_dump_json()), pickle.loads(pickle.dumps(SCHEMA))):
        assert copy == SCHEMA
        assert_array_equal(copy.encode_rows([ROW]).X, [[1, 0, NAN]])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "age": st.none() | st.floats(-1e30, 1e30),
                "pain": st.sampled_from([None, "mild", "MILD", "None", "2.0", "NA", "new"]),
                "seen": st.sampled_from([None, "2024-02-01", "01/02/2024", "2020-05-05 10:00:00"]),
            }
        ),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from([1, 70]),
)
def test_table_types_encode_equally(rows, copies):
    expected = np.concatenate([SCHEMA.encode_rows([row]).X for row in rows] * copies)
    for table in (pd.DataFrame(rows * copies), pa.Table.from_pylist(rows * copies)):
        assert_array_equal(SCHEMA.encode(table).X, expected)
