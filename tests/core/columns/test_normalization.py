import pytest

from core.columns import Vocabulary, match_names, merge_equivalent_values


@pytest.mark.parametrize(
    ("value", "code"),
    [
        ("ILL", 0), (" ill ", 0), ("ill.", 0), ("\uff49\uff4c\uff4c", 0), ("1.0", 1), (1.0, 1), (1, 1),
        ("cafe\u0301", 2), (True, 3), ("01", -1), ("1.10", -1), ("1.1", 4), ("well", -1),
    ],
)  # fmt: skip
def test_get_code_ignores_case_whitespace_and_number_format(value, code):
    assert Vocabulary(["ill", "1", "café", "TRUE", "1.1"]).get_code(value) == code


def test_get_code_prefers_exact_case():
    assert [Vocabulary(["hid", "hId"]).get_code(value) for value in ("hId", "hid", " hId")] == [1, 0, 1]


def test_merge_orders_by_frequency_with_first_tables_text():
    merged = merge_equivalent_values([{"Male": 2, "MALE": 1, "x": 5, "a": 5}, {"male": 30, "1.0": 1}, {"1": 1}])
    assert merged == ("Male", "a", "x", "1.0")


@pytest.mark.parametrize("values", [["hid", "hId", "had"], ["AA", "Aa", "aa"], [*"abcdefgABCDEFG"]])
def test_merge_keeps_case_sensitive_values(values):
    assert sorted(merge_equivalent_values([dict.fromkeys(values, 3)])) == sorted(values)


def test_match_names_is_one_to_one():
    assert match_names(("Age", "x", "X", "gone"), ("X", " age ", "other")) == (1, -1, 0, -1)
    assert match_names(("ab",), ("AB", "Ab")) == (-1,)


@pytest.mark.parametrize(
    "name", ["blood.pressure", "Blood Pressure", "bloodPressure", "blood-pressure", "BLOOD__PRESSURE"]
)
def test_match_names_ignores_word_separators(name):
    assert match_names(("blood_pressure", "weight (kg)"), ("weight..kg.", name)) == (1, 0)


@pytest.mark.parametrize(
    ("expected", "provided"),
    [("x1_2", "x12"), ("CD4-", "CD4"), ("CD4+", "CD4-"), ("lag_-1", "lag_1"), ("a<5", "a>5"), ("_", ".")],
)
def test_match_names_keeps_signs_and_digit_separators(expected, provided):
    assert match_names((expected,), (provided,)) == (-1,)


def test_match_names_skips_ambiguous_keys():
    assert match_names(("a_b", "a.b"), ("a_b", "aB")) == (0, -1)
    assert match_names(("aB",), ("a_b", "a.b")) == (-1,)


@pytest.mark.parametrize(
    ("tables", "count"),
    [
        ([["t", "f"], ["True", "False"], ["1", "0"], ["yes", "No"]], 2),
        ([["+1", "-1"], ["1", "-1.0"], ["1.000000e+00"]], 2),
        ([["T", "F", "N"]], 3),
        ([["m", "f"], ["false"]], 3),
        ([["yes", "no"], ["0", "1", "2"]], 5),
    ],
)
def test_merge_booleans_and_signed_codes(tables, count):
    assert len(merge_equivalent_values([dict.fromkeys(values, 1) for values in tables])) == count


def test_get_codes_matches_booleans_only_in_boolean_column():
    assert Vocabulary(["no", "yes"]).get_codes([1, 0, None]) == [1, 0, -1]
    assert Vocabulary(["no", "yes"]).get_codes([1, 2]) == [-1, -1]
