import numpy as np
import pytest

from core.learners.losses import softmax
from core.training.class_priors import ClassSelection, estimate_priors, shrink_priors

UNIFORM, SKEWED = np.full(4, 0.25), np.array([0.75, 0.15, 0.05, 0.05])


def draw_predictions(priors, row_count, rng, separation=2):
    """Return probabilities that are calibrated for equally likely Gaussian classes, and the labels."""
    y = rng.choice(len(priors), row_count, p=priors)
    features = separation * np.eye(len(priors))[y] + rng.normal(size=(row_count, len(priors)))
    return softmax(separation * features), y


def estimate_from_samples(priors, labeled_count, unlabeled_count, seed=0):
    rng, uniform = np.random.default_rng(seed), np.full(len(priors), 1 / len(priors))
    held_out, y = draw_predictions(uniform, labeled_count, rng)
    return estimate_priors(held_out, y, np.ones(len(y)), draw_predictions(priors, unlabeled_count, rng)[0], uniform)


def test_estimate_recovers_the_priors_of_unlabeled_rows():
    priors = np.array([0.7, 0.2, 0.1])
    np.testing.assert_allclose(estimate_from_samples(priors, 2000, 2000), priors, atol=0.04)


def test_estimate_separates_shifted_priors_from_unchanged_ones():
    def count_detections(priors):
        return sum(abs(estimate_from_samples(priors, 60, 500, seed) - UNIFORM).max() > 0.2 for seed in range(50))

    assert count_detections(UNIFORM) <= 1
    assert count_detections(SKEWED) >= 48


@pytest.mark.parametrize(
    ("counts", "predicted", "expected"),
    [
        ([10, 10, 10, 10], [0.6, 0.25, 0.1, 0.05], 1),
        ([22, 11, 5, 2], [0.6, 0.25, 0.1, 0.05], 0),
        ([9, 0], [0.5] * 2, 0),
    ],
)
def test_only_equal_counts_indicate_selection_by_class(counts, predicted, expected):
    selection = ClassSelection.from_counts(np.array(counts), np.array(predicted), np.array(predicted))
    assert selection.probability == pytest.approx(expected, abs=0.05)


def test_equal_counts_of_equally_likely_classes_give_no_offset():
    priors = np.array([0.5, 0.5])
    assert ClassSelection.from_counts(np.array([10, 10]), priors, priors).compute_offset(priors).tolist() == [0, 0]


def test_shrunk_priors_move_only_on_strong_evidence():
    uniform = np.array([0.5, 0.5])
    assert shrink_priors(np.array([0.6, 0.4]), 10, uniform)[0] < 0.53
    assert shrink_priors(np.array([0.6, 0.4]), 1000, uniform)[0] == pytest.approx(0.6, abs=0.005)
    assert shrink_priors(np.array([1.0, 0.0]), 1000, uniform)[1] < 0.005
