"""Builders of the trainer's inputs."""

import numpy as np

from core.training.data import TrainingData


def make_training_data(domain, y, X=None, unlabeled_count=0, *, source_count, n_classes=2, groups=None, order=None):
    """Build data whose target is domain `source_count`. The last `unlabeled_count` rows of `X` are unlabeled."""
    domain = np.r_[domain, np.full(unlabeled_count, source_count)].astype(int)
    X = np.zeros((len(domain), 1)) if X is None else np.asarray(X, float)
    return TrainingData(
        X=X,
        domain=domain,
        labels=y,
        y=y,
        weights=np.ones(len(y)),
        positions=np.arange(len(y)),
        categorical=np.zeros(X.shape[1], bool),
        has_column=np.ones((source_count, X.shape[1]), bool),
        classes=tuple(map(str, range(n_classes))),
        outcome=None,
        source_groups=groups,
        source_order=order,
    )
