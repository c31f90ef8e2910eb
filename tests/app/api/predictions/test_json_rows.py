import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.api.predictions import json_rows
from app.errors import TooLargeError
from app.settings import Settings
from core.columns import Column, Schema
from core.errors import InputError

CATEGORIES = ("},{", '"}, {"', "]}", "plain")
SCHEMA = Schema(
    columns=(Column(name="x", kind="numeric"), Column(name="word", kind="categorical", categories=CATEGORIES))
)
ROW = st.fixed_dictionaries(
    {"x": st.none() | st.floats(-9, 9) | st.integers(-9, 9), "word": st.sampled_from([*CATEGORIES, "new", None])}
)


def encode_with_structs(body):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_rows, "MIN_TYPED_BYTES", 0)
        return json_rows.encode_json_rows(body.encode(), SCHEMA, Settings())


@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.lists(ROW, max_size=12), st.sampled_from([None, 0, 2]))
def test_struct_decoding_matches_dict_decoding(rows, indent):
    actual, expected = encode_with_structs(json.dumps({"rows": rows}, indent=indent)), SCHEMA.encode_rows(rows)
    assert np.array_equal(actual.X, expected.X, equal_nan=True)
    assert actual.warnings == expected.warnings


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ('{"rows": [R, R,]}', "invalid_json"),
        ('{"rows": [R,, R]}', "invalid_json"),
        ('{"rows": [R, R]}]}', "invalid_json"),
        ('{"rows": [R, R]', "invalid_json"),
        ('{"rows": [R, R, {"x": "many", "word": null}]}', "not_a_number"),
    ],
)
def test_error_in_any_row_is_reported(body, code):
    with pytest.raises(InputError) as error:
        encode_with_structs(body.replace("R", '{"x": 1, "word": "plain"}'))
    assert error.value.code == code
    if code == "not_a_number":
        assert (error.value.column, error.value.row) == ("x", 2)


def test_other_top_level_keys_are_ignored():
    row = '{"x": 1, "word": "plain"}'
    assert len(encode_with_structs(f'{{"rows": [{row}, {row}], "others": [{row}, {row}, {row}]}}').X) == 2


@pytest.mark.parametrize("element", ["{}", "[]", "0", "[[]]"])
def test_large_body_of_empty_values_is_rejected_without_full_parse(element):
    body = f'{{"rows": [{f"{element}," * 11_000_000}{element}]}}'.encode()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"rows\[0\]") as error:
            json_rows.encode_json_rows(body, SCHEMA, Settings())
        assert error.value.code == "invalid_rows"
        assert tracemalloc.get_traced_memory()[1] < len(body)
    finally:
        tracemalloc.stop()


def test_extra_keys_are_skipped_in_body_above_container_limit():
    body = json.dumps({"rows": [{"x": 2, "word": "plain", "more": [{}] * 1_100_000}]}).encode()
    assert json_rows.encode_json_rows(body, SCHEMA, Settings()).X.tolist() == [[2, 3]]
    wide_schema = Schema(columns=tuple(Column(name=f"x{index}", kind="numeric") for index in range(300)))
    with pytest.raises(TooLargeError) as error:
        json_rows.encode_json_rows(body, wide_schema, Settings())
    assert error.value.code == "too_many_values"
