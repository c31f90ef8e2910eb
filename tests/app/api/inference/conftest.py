from dataclasses import replace

import numpy as np
import pytest

from core.columns import Column, Schema
from tests.app.api.helpers import upload_model
from tests.core.models import small_model


@pytest.fixture(scope="session")
def inference_server(local_server):
    """The shared server, with the models `towns` and `numbers`.

    Version 1 of `towns` is `small_model`, and version 2 has a high cost for predicting sick. `numbers` has the columns
    age and size. An age above 50 or missing predicts sick; otherwise a size above 0 has P(sick) = 0.75.
    """
    towns, cost_sensitive = small_model(), small_model(costs=np.array([[0, 1.0], [10, 0]]))
    numbers = replace(
        towns,
        components=[replace(towns.merge_trees(), category_bits=np.zeros(6, np.uint32))],
        schema=Schema(columns=(Column(name="age", kind="numeric"), Column(name="size", kind="numeric"))),
    )
    for name, model in (("towns", towns), ("towns", cost_sensitive), ("numbers", numbers)):
        upload_model(local_server.api, model, name=name)
    return local_server
