"""/v2"""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response

from app.api.context import ContextDep
from app.api.inference import service
from app.api.inference.schemas import InferenceRequest, InferenceResponse, ModelMetadata, ModelReadiness, ServerMetadata
from app.api.parameters import NoQuery, QueryModel
from app.api.predictions.routes import FastPathRoute
from app.api.predictions.schemas import describe_json_body
from app.storage.model_schemas import ModelReference

router = APIRouter(prefix="/v2", tags=["inference"])

Name = Annotated[str, Path(description="A model name.", examples=["clinic"])]
Version = Annotated[str, Path(description="A version number, starting at 1.", examples=["1"])]

EMPTY_QUERY = QueryModel()
INFER_ROUTE_OPTIONS: dict[str, Any] = {
    "response_model": InferenceResponse,
    "openapi_extra": describe_json_body(InferenceRequest),
}


async def infer(model: ModelReference, request: Request, _: NoQuery = EMPTY_QUERY) -> Response:
    """Predict rows that are sent as tensors. The protocol's binary tensor data extension is supported."""
    return await service.infer(request.app.state.context, model, request)


router.add_api_route(
    "/models/{model}/infer",
    infer,
    methods=["POST"],
    operation_id="infer",
    route_class_override=FastPathRoute,
    **INFER_ROUTE_OPTIONS,
)


@router.post("/models/{name}/versions/{version}/infer", operation_id="infer_version", **INFER_ROUTE_OPTIONS)
async def infer_version(context: ContextDep, name: Name, version: Version, request: Request, _: NoQuery) -> Response:
    """Predict with a specific version, whether or not it is live."""
    return await service.infer(context, f"{name}:{version}", request)


@router.get("", operation_id="get_server_metadata")
def get_server_metadata(_: NoQuery) -> ServerMetadata:
    """Get the server's version and the protocol extensions that it supports."""
    return service.get_server_metadata()


@router.get("/models/{model}", operation_id="get_model_metadata")
def get_model_metadata(context: ContextDep, model: ModelReference, _: NoQuery) -> ModelMetadata:
    """Get a model's input and output tensors, and the versions of its name."""
    return service.get_model_metadata(context, model)


@router.get("/models/{name}/versions/{version}", operation_id="get_version_metadata")
def get_version_metadata(context: ContextDep, name: Name, version: Version, _: NoQuery) -> ModelMetadata:
    """Get the metadata of a specific version."""
    return service.get_model_metadata(context, f"{name}:{version}")


@router.get("/models/{model}/ready", operation_id="model_ready")
async def check_model_ready(context: ContextDep, model: ModelReference, _: NoQuery) -> ModelReadiness:
    """Load the model if necessary. The response is an error if the model cannot predict."""
    return await service.check_model_ready(context, model)


@router.get("/models/{name}/versions/{version}/ready", operation_id="version_ready")
async def check_version_ready(context: ContextDep, name: Name, version: Version, _: NoQuery) -> ModelReadiness:
    """Check that a specific version can predict."""
    return await service.check_model_ready(context, f"{name}:{version}")
