import pytest

from tests.app.api.helpers import get_json, make_unique_name, upload_reference
from tests.service import make_clinic_job, make_clinic_table, train_model, upload_table


@pytest.fixture(scope="session")
def clinic_job(api, clinic_model):
    """The request that trained `clinic_model`, without defaults. Do not delete its data sets."""
    request = get_json(api, f"/v1/models/{clinic_model}")["request"]
    return {field: request[field] for field in ("algorithm", "label", "sources", "target")}


@pytest.fixture(scope="session")
def site_rows():
    """The labeled rows of a new site."""
    return make_clinic_table(300, 7).assign(patient=[f"P{number:04}" for number in range(300)])


@pytest.fixture(scope="session")
def site_dataset(api, site_rows):
    """The id of `site_rows` without their labels."""
    return upload_table(api, site_rows.drop(columns="diagnosis"), "site.csv")


@pytest.fixture(scope="session")
def site_model(api, site_dataset):
    """The name of a model whose version 1 is a meta-forest for that site."""
    name = make_unique_name("site")
    fields = {"unlabeled": {"dataset": site_dataset}, "test": upload_reference(api, make_clinic_table(150, 8))}
    train_model(api, make_clinic_job(api, "meta_forest", name=name, params={"random_state": 5}, **fields))
    return name
