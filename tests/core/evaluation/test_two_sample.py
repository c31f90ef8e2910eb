import numpy as np
import pytest
from scipy.stats import hypergeom

from core.columns import Column, Schema
from core.evaluation.drift.profiling import summarize_columns
from core.evaluation.drift.two_sample import bound_fisher_p_value, compare_columns
from core.model.reference import ReferenceSample


def draw_rows(rng, rows, width):
    """Draw normal, heavy-tailed, tied and categorical columns in rotation, with missing values."""
    kinds = [rng.normal, rng.standard_cauchy, rng.poisson, lambda size: rng.geometric(0.3, size) - 1]
    X = np.column_stack([kinds[index % 4](size=rows) for index in range(width)]).astype(float)
    return np.where(rng.random(X.shape) < 0.1, np.nan, X)


@pytest.mark.parametrize(
    ("reference_rows", "rows", "width"), [(10, 2000, 4), (20, 500, 100), (60, 60, 8), (500, 15, 40), (1000, 1000, 8)]
)
def test_false_alarm_rate_is_at_most_five_percent(reference_rows, rows, width):
    columns = [
        Column(name=f"x{index}", kind="categorical", categories=tuple(map(str, range(60))))
        if index % 4 == 3
        else Column(name=f"x{index}", kind="numeric")
        for index in range(width)
    ]
    schema, rng, alarms = Schema(columns=tuple(columns)), np.random.default_rng(0), 0
    for _ in range(100):
        fields = summarize_columns(draw_rows(rng, reference_rows, width), schema.categorical)
        sample = ReferenceSample(**fields, confidence=1, mean_prediction=[1])
        alarms += compare_columns(draw_rows(rng, rows, width), sample, schema).significant.any()
    assert alarms <= 5


def test_fisher_bound_is_valid_and_tight_for_small_p_values():
    rows, other_rows = np.random.default_rng(0).integers(5, 300, (2, 200))
    hits, other_hits = np.random.default_rng(1).integers(0, [rows + 1, other_rows + 1])
    table = hypergeom(rows + other_rows, hits + other_hits, rows)
    exact = np.where(hits / rows > other_hits / other_rows, table.sf(hits - 1), table.cdf(hits))
    bound = bound_fisher_p_value(*(counts.astype(float) for counts in (hits, rows, other_hits, other_rows)))
    assert (bound >= exact * (1 - 1e-9)).all()
    assert (bound <= 1.1 * exact)[exact < 1e-3].all()
