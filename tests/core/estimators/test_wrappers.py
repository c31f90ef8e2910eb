"""Sources and unlabeled rows inside scikit-learn's wrappers: the result is correct, or `fit` states why not."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_wine
from sklearn.ensemble import VotingClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, RobustScaler, StandardScaler

from core import InputError, MetaForestClassifier, TLFClassifier

X, CODES = load_wine(return_X_y=True, as_frame=True)
X = X[["alcohol", "flavanoids", "color_intensity", "proline"]]
IN_TARGET, IN_SOURCE = (X.index % 3 == 0) & (CODES != 1), X.index % 3 == 1
NAMES = ("dry", "rosé", "sweet")


def make_tables(classes=(0, 1, 2)):
    """Make a target that lacks the middle class, and a source that has all three."""
    y = np.array(classes)[CODES]
    return X[IN_TARGET], y[IN_TARGET], [(X[IN_SOURCE], y[IN_SOURCE])]


def make_encoded_tables():
    """Make tables as the error `encoded_labels` advises: only the target's classes, as 0 and 1."""
    in_source = IN_SOURCE & (CODES != 1)
    return X[IN_TARGET], CODES[IN_TARGET].to_numpy() // 2, [(X[in_source], CODES[in_source] // 2)]


def capture_error(function, *args, **kwargs):
    with pytest.raises(InputError) as caught:
        function(*args, **kwargs)
    return caught.value.code, caught.value.options


def fit_voting(target, y, sources, **params):
    with sklearn.config_context(enable_metadata_routing=True):
        model = TLFClassifier(**params).set_fit_request(sources=True)
        return VotingClassifier([("tlf", model)], voting="soft").fit(target, y, sources=sources)


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler, RobustScaler])
def test_pipeline_rejects_unscaled_tables(scaler, output):
    target, y, sources = make_encoded_tables()

    def fit(model, **tables):
        pipeline = Pipeline([("scale", scaler().set_output(transform=output)), ("model", model)])
        return capture_error(pipeline.fit, target, y, **{f"model__{name}": value for name, value in tables.items()})

    code = "untransformed_tables"
    assert fit(TLFClassifier(), sources=sources, unlabeled=X) == (code, ["sources", "unlabeled", "domains"])
    assert fit(CalibratedClassifierCV(TLFClassifier()), sources=sources) == (code, ["sources", "domains"])
    assert fit(MetaForestClassifier(), unlabeled=X) == (code, ["unlabeled", "domains"])


def test_pipeline_rejects_unscaled_sources_in_worker_processes():
    target, y, sources = make_encoded_tables()
    model = CalibratedClassifierCV(TLFClassifier(), cv=2, n_jobs=2)
    pipeline = Pipeline([("scale", StandardScaler().set_output(transform="pandas")), ("model", model)])
    assert capture_error(pipeline.fit, target, y, model__sources=sources)[0] == "untransformed_tables"


def test_pipeline_rejects_unlabeled_rows_that_skip_another_transformation():
    target, y, _ = make_tables()
    pipeline = make_pipeline(FunctionTransformer(np.log), TLFClassifier())
    assert capture_error(pipeline.fit, target, y, tlfclassifier__unlabeled=X)[0] == "untransformed_tables"


def test_source_in_other_units_is_accepted_without_a_scaler():
    rng = np.random.default_rng(0)
    target, source = (pd.DataFrame(rng.normal(size=(60, 3)), columns=[*"abc"]) for _ in range(2))
    model = TLFClassifier().fit(target, target.a > 0, sources=[(source * 7 + 100, source.a > 0)])
    assert model.report_.sources[0].shared_columns == 3


def test_pipeline_accepts_all_sites_in_one_table():
    pipeline = make_pipeline(StandardScaler(), TLFClassifier())
    sites = np.where(X.index[::2] % 10, "source", "target")
    pipeline.fit(X[::2], CODES[::2], tlfclassifier__domains=sites, tlfclassifier__target_domain="target")
    assert pipeline[-1].report_.sources[0].shared_columns == 4
    assert pipeline.score(X[1::2], CODES[1::2]) > 0.9


def test_pipeline_accepts_consistent_tables():
    target, y, sources = make_tables()
    pipeline = Pipeline([("skip", "passthrough"), ("model", TLFClassifier())]).fit(target, y, model__sources=sources)
    assert pipeline.classes_.tolist() == [0, 1, 2]
    with sklearn.config_context(enable_metadata_routing=True):
        model = TLFClassifier().set_fit_request(unlabeled=True)
        pipeline = make_pipeline(StandardScaler(), model, transform_input=["unlabeled"]).fit(target, y, unlabeled=X)
    assert pipeline.score(target, y) > 0.9


@pytest.mark.parametrize("source_classes", [None, False])
@pytest.mark.parametrize("classes", [(0, 1, 2), (1, 2, 3), NAMES], ids=str)
def test_wrappers_that_encode_y_reject_other_source_labels(classes, source_classes):
    target, y, sources = make_tables(classes)
    model, params = TLFClassifier(source_classes=source_classes), {"sources": sources}
    expected = "encoded_labels", ["sources", "source_classes"]
    assert capture_error(cross_val_predict, model, target, y, params=params, cv=2, method="predict_proba") == expected
    assert capture_error(fit_voting, target, y, sources, source_classes=source_classes) == expected


def test_wrappers_that_encode_y_accept_encoded_sources():
    target, y, sources = make_encoded_tables()
    params = {"sources": sources}
    for probabilities in (
        cross_val_predict(TLFClassifier(), target, y, params=params, cv=2, method="predict_proba"),
        fit_voting(target, y, sources).predict_proba(target),
    ):
        assert probabilities.shape == (len(y), 2)
        assert (probabilities.argmax(axis=1) == y).mean() > 0.9


def test_clone_requires_source_classes_if_sources_add_a_class():
    target, y, sources = make_tables(NAMES)
    search = GridSearchCV(TLFClassifier(), {}, scoring="neg_log_loss", cv=2, error_score="raise")
    for wrapper in (clone(TLFClassifier()), CalibratedClassifierCV(TLFClassifier(), cv=2), search):
        assert capture_error(wrapper.fit, target, y, sources=sources) == ("source_classes_required", ["source_classes"])


def test_calibration_and_probability_scorers_work_without_source_classes():
    (target, y, sources), model = make_tables(NAMES), TLFClassifier(source_classes=False)
    calibrated = CalibratedClassifierCV(model, cv=2).fit(target, y, sources=sources)
    assert calibrated.predict_proba(target).shape == (len(y), 2)
    assert cross_val_score(model, target, y, params={"sources": sources}, cv=2, scoring="roc_auc").min() > 0.9
    assert get_scorer("roc_auc")(model.fit(target, y, sources=sources), target, y) > 0.9


def test_search_keeps_source_classes_on_request():
    target, y, sources = make_tables()
    search = GridSearchCV(TLFClassifier(source_classes=True), {}, cv=2, error_score="raise")
    assert search.fit(target, y, sources=sources).classes_.tolist() == [0, 1, 2]
