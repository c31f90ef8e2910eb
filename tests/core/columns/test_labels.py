import numpy as np
import pytest

from core.columns import Labels, resolve_task
from core.errors import InputError

RNG = np.random.default_rng(0)


def get_task_or_error_code(labels, task=None, missing_values=()):
    try:
        return resolve_task(task, [Labels(labels, len(labels), "y")], missing_values)
    except InputError as error:
        return error.code


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([0, 1, 1, 0], "classification"),
        ([1.0, 2.0, np.nan], "classification"),
        (["250.1", "V10", "250.1"], "classification"),
        (RNG.integers(0, 100, 3000), "classification"),
        (np.arange(120) % 60 + 1, "classification"),
        (RNG.choice(RNG.permutation(900)[:40] + 100, 2000), "classification"),
        ([0.5, 1, 2], "regression"),
        (["1.5", "NA", "2"], "regression"),
        (RNG.normal(75, 15, 500).round(), "task_required"),
        (RNG.normal(75, 15, 40).round(), "task_required"),
        (RNG.exponential(10, 2000).astype(int), "task_required"),
        (RNG.lognormal(12, 1, 200).round(-3), "task_required"),
    ],
    ids=range(12),
)
def test_task_is_inferred_from_labels(labels, task):
    assert get_task_or_error_code(labels) == task


def test_noisy_percentages_require_task():
    tasks = [
        get_task_or_error_code((100 * np.random.default_rng(seed).beta(2.5, 2.5, 320)).round()) for seed in range(20)
    ]
    assert tasks.count("task_required") >= 19


COUNTS = {
    "Poisson with mean 3": lambda rng, size: rng.poisson(3, size),
    "Poisson with mean 8": lambda rng, size: rng.poisson(8, size),
    "overdispersed": lambda rng, size: rng.negative_binomial(2, 0.35, size),
    "geometric from 1": lambda rng, size: rng.geometric(0.3, size),
    "zero-inflated": lambda rng, size: rng.poisson(5, size) * (rng.random(size) < 0.6),
    "successes of 12": lambda rng, size: rng.binomial(12, 0.7, size),
}
CLASS_CODES = {
    "digits": lambda rng, size: rng.integers(0, 10, size),
    "1 to 7": lambda rng, size: rng.integers(1, 8, size),
    "five grades": lambda rng, size: rng.choice(5, size, p=[0.54, 0.18, 0.12, 0.12, 0.04]),
    "imbalanced": lambda rng, size: rng.choice(8, size, p=[0.3, 0.02, 0.25, 0.03, 0.05, 0.3, 0.03, 0.02]),
    "sparse codes": lambda rng, size: rng.choice([1, 2, 3, 10, 20, 30, 40, 99], size),
}


@pytest.mark.parametrize("name", COUNTS)
@pytest.mark.parametrize("size", [400, 3000])
def test_count_requires_task(name, size):
    for seed in range(5):
        counts = COUNTS[name](np.random.default_rng(seed), size)
        assert get_task_or_error_code(counts) == "task_required"
        assert get_task_or_error_code(counts, "classification") == "classification"


def test_count_is_detected_across_tables():
    counts = np.random.default_rng(0).poisson(5, 200)
    with pytest.raises(InputError) as raised:
        resolve_task(None, [Labels(counts[:10], 10, "target"), Labels(counts[10:].astype(str), 190, "source")])
    assert (raised.value.code, raised.value.options) == ("task_required", ["task"])


@pytest.mark.parametrize("name", CLASS_CODES)
@pytest.mark.parametrize("size", [20, 400, 3000])
def test_class_codes_do_not_require_task(name, size):
    labels = (CLASS_CODES[name](np.random.default_rng(seed), size) for seed in range(20))
    assert set(map(get_task_or_error_code, labels)) == {"classification"}


def test_explicit_task_is_kept_unless_labels_are_continuous():
    rates = RNG.normal(75, 15, 500)
    assert (
        get_task_or_error_code(rates.round(), "classification")
        == get_task_or_error_code([0.5, 1.5] * 5, "classification")
        == "classification"
    )
    assert get_task_or_error_code([0, 1], "regression") == "regression"
    assert get_task_or_error_code(rates, "classification") == "continuous_label"


def test_missing_values_are_not_outcomes():
    assert get_task_or_error_code([0, 1, -9.9], missing_values=["-9.9"]) == "classification"
    numbers = Labels([1.5, "n/a", -999, "", "#DIV/0!"], 5, "y").get_numbers(["-999"])
    np.testing.assert_array_equal(numbers, [1.5, *[np.nan] * 4])
