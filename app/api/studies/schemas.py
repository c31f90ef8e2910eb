"""Request and response bodies of the study routes."""

from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter
from pydantic.json_schema import SkipJsonSchema

from app.api.datasets.references import TrainingData, TransferData
from app.api.jobs.schemas import META_FOREST_EXAMPLE, TLF_EXAMPLE, Job
from app.api.parameters import QueryModel
from core.params import MetaForestParams, TLFParams
from core.studies import DomainsDesign, LabelsDesign, StudyResult

Unsupported = SkipJsonSchema[None]
ResultTable = Literal["runs", "scores", "comparisons"]


class TLFStudy(TransferData, LabelsDesign):
    """A learning curve over the number of labeled target rows, scored on the rows outside the largest training set."""

    algorithm: Literal["tlf"]
    params: TLFParams = Field(default_factory=TLFParams)
    test: Unsupported = None


class MetaForestStudy(TrainingData, DomainsDesign):
    """Leave-one-domain-out validation: each domain is scored after training on the others."""

    algorithm: Literal["meta_forest"]
    params: MetaForestParams = Field(default_factory=MetaForestParams)
    test: Unsupported = None
    unlabeled: Unsupported = None


StudyRequest = Annotated[TLFStudy | MetaForestStudy, Field(discriminator="algorithm")]
STUDY_REQUEST_ADAPTER: TypeAdapter[StudyRequest] = TypeAdapter(StudyRequest)

STUDY_EXAMPLES: dict[str, Any] = {
    "tlf": {"summary": "Learning curve over target labels", "value": TLF_EXAMPLE | {"repeats": 10}},
    "meta_forest": {"summary": "Leave one domain out", "value": META_FOREST_EXAMPLE},
}


class ExportQuery(QueryModel):
    table: ResultTable = Field(default="runs", description="The table of the result to export.")


class Study(Job):
    """A job that runs a study. Its id is also valid under `/v1/jobs`."""

    result: StudyResult | None = Field(description="Set when the study has succeeded.")
