"""The routes. Small work is done on the event loop: a thread would queue for the GIL again."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException

from stream_gd.config.http import HttpSettings
from stream_gd.formats.requests import MAX_REQUEST_EVENTS, BadRequest, RequestCodec
from stream_gd.formats.rules.values import to_text
from stream_gd.learning.document import ModelDocument
from stream_gd.learning.events import DEFAULT_MODEL
from stream_gd.service.status.directory import Directory
from stream_gd.service.status.worker_status import WorkerStatus
from stream_gd.web.access import Access
from stream_gd.web.bodies import (
    Error,
    Forecast,
    Health,
    Prediction,
    Rejected,
    Weights,
    error,
    json,
    request_body,
)
from stream_gd.web.limits import SMALL_BODY, Uploads
from stream_gd.web.live import live_routes
from stream_gd.web.metrics import ServiceCollector
from stream_gd.web.model_list import ModelPage, ModelQuery, model_page

_FIGURES_IN_AN_ANSWER = 1_000_000

T = TypeVar("T")
Explain = Annotated[bool, Query(description="Add the parts that each prediction is the sum of.")]
Model = Annotated[str | None, Query(description="The model's key, under --key.")]


def create_app(settings: HttpSettings, current_status: Callable[[], WorkerStatus]) -> FastAPI:
    app = FastAPI(
        title="stream-gd",
        summary="Weights, predictions and health, as of the last commit. Nothing changes state.",
        version=version("stream-gd"),
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's documentation pages load their code from the internet.
        docs_url=None,
        redoc_url=None,
    )
    app.include_router(_model_routes(settings, current_status))
    app.include_router(_operation_routes(settings, current_status))
    app.include_router(live_routes(current_status))
    app.add_middleware(Access, settings=settings)

    @app.exception_handler(HTTPException)
    async def refused(_: Request, refusal: HTTPException) -> Response:
        return error(refusal.status_code, refusal.detail, refusal.headers)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, invalid: RequestValidationError) -> Response:
        first = invalid.errors()[0]
        return error(422, f"?{first['loc'][-1]}: {first['msg']}.")

    if settings.http_token:
        document = app.openapi()
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
    return app


def _model_routes(settings: HttpSettings, current_status: Callable[[], WorkerStatus]) -> APIRouter:
    model_settings = current_status().model
    codec = RequestCodec(model_settings)
    uploads = Uploads(settings)
    most_events = min(MAX_REQUEST_EVENTS, model_settings.paths_at_once)
    # One at a time: parsing takes many times a body's size, and more threads would share the GIL.
    large_work = ThreadPoolExecutor(1, "http-large")

    def in_turn(work: Callable[..., T], *arguments: object) -> Awaitable[T]:
        return asyncio.wrap_future(large_work.submit(work, *arguments))

    errors: dict[int | str, dict[str, Any]] = {
        307: {"model": Error, "description": "Under --scale keys, another worker has the model."},
        503: {"model": Error, "description": "This worker is standing by or restoring."},
        "4XX": {"model": Error, "description": "The request is wrong, and `error` says how."},
    }
    router = APIRouter(responses=errors)

    def models_for(key: str | None, request: Request) -> Directory:
        """This worker's models, unless it is the wrong one to ask."""
        now = current_status()
        if key is not None:
            _redirect_to_owner(now.models, key, request)
        may_be_coming = key and now.phase == "restoring" and not now.models.document(key)
        if not now.models.views or may_be_coming:
            raise HTTPException(
                503, f"This worker cannot answer: {now.detail}", {"Retry-After": "1"}
            )
        if not model_settings.key and key not in (None, DEFAULT_MODEL):
            raise HTTPException(404, f"Without --key, the only model is {DEFAULT_MODEL!r}.")
        return now.models

    def find(model: str | None, request: Request) -> tuple[Directory, ModelDocument]:
        models, diagnosis = models_for(model, request), current_status().diagnosis
        key = model if model_settings.key else DEFAULT_MODEL
        if key is not None and (document := models.document(key)):
            return models, document
        listed = f"There is none yet. {diagnosis or ''}".strip()
        if examples := ", ".join(map(repr, models.keys(0, 3))):
            listed = f"/models lists all {len(models):,}, such as {examples}."
        if key is None:
            advice = f"With --key {model_settings.key}, name a model: ?model=KEY."
            raise HTTPException(400, f"{advice} {listed}")
        raise HTTPException(404, f"There is no model for {model!r}. {listed}")

    @router.get("/weights", response_model=Weights)
    async def weights(request: Request, model: Model = None) -> Response:
        """A model's weights, loss and exact optimum."""
        return json(Weights.of(find(model, request)[1], current_status().diagnosis))

    @router.get("/models", response_model=ModelPage)
    async def models(request: Request, query: Annotated[ModelQuery, Query()]) -> Response:
        """The keys of this worker's models, a page at a time."""
        held = models_for(None, request)
        return json(await in_turn(model_page, held, query, model_settings.most_weights))

    def answer(work: Callable[..., bytes], *arguments: object) -> Response:
        # Answered here: raised on through a future, it would keep all that was parsed alive.
        try:
            return Response(work(*arguments), media_type="application/json")
        except BadRequest as bad:
            return error(413 if bad.cause == "too_large" else 422, bad.reason)

    async def answer_upload(
        work: Callable[..., bytes], request: Request, *rest: object
    ) -> Response:
        async with uploads.read(request) as body:
            if len(body) * model_settings.steps <= SMALL_BODY:
                return answer(work, body, request, *rest)
            return await in_turn(answer, work, body, request, *rest)

    def predict_all(body: bytes, request: Request, model: str | None, explain: bool) -> bytes:
        asked = codec.decode(body, model)
        if len(asked.events) > most_events:
            raise BadRequest(
                "too_large", f"with paths this long, the limit is {most_events} events"
            )
        keys = set(asked.events.keys or [model]) - {None}
        if len(keys) > 1 and current_status().service.scale == "keys":
            raise HTTPException(422, "Under --scale keys, a request may ask about one model only.")
        key = next(iter(keys), None)
        results = models_for(key, request).view(key).predict(asked.events, explain)
        most = _FIGURES_IN_AN_ANSWER // (len(results.names) or 1)
        if (explain or model_settings.emit_weights) and len(asked.events) > most:
            raise BadRequest("too_large", f"with each weight shown, the limit is {most:,} events")
        return asked.answer(results)

    @router.post(
        "/predict",
        response_model=Prediction | list[Prediction | Rejected],
        openapi_extra={"requestBody": request_body(model_settings.request_fields, most_events)},
    )
    async def predict(request: Request, model: Model = None, explain: Explain = False) -> Response:
        """Predict an event, or each of a list, without learning from it."""
        return await answer_upload(predict_all, request, model, explain)

    def path_of(body: bytes | None, request: Request, model: str | None) -> bytes:
        if not (model_settings.horizon and model_settings.corrects):
            raise HTTPException(404, "A forecast needs --horizon, and the correction.")
        asked, fields = request.query_params, (*model_settings.groups, *model_settings.categorical)
        if unknown := sorted(asked.keys() - {"model", "asked", *fields}):
            raise HTTPException(422, f"?{unknown[0]}: not one of {', '.join(['model', *fields])}.")
        models, document = find(model, request)
        levels = {name: to_text(asked[name]) or "" for name in fields if name in asked}
        plans = None if body is None else codec.plans(body, document.model)
        try:
            path = models.view(document.model).forecast(document.model, levels, plans)
        except ValueError as bad:
            raise BadRequest("bad_plan", str(bad)) from None
        if path is None:
            which = f" with {levels}" * bool(levels)
            raise HTTPException(404, f"No series of {document.model!r}{which} has had a label.")
        return codec.forecast(document.model, path)

    @router.get("/forecast", response_model=Forecast)
    async def forecast(request: Request, model: Model = None) -> Response:
        """The path from a key's latest event. Further parameters name a split key's levels."""
        return answer(path_of, None, request, model)

    of_a_plan = model_settings.sources(model_settings.time_fields, "text")
    of_a_plan |= model_settings.sources(model_settings.planned, "number")

    @router.post(
        "/forecast",
        response_model=Forecast,
        openapi_extra={"requestBody": request_body(of_a_plan, MAX_REQUEST_EVENTS)},
    )
    async def try_plans(request: Request, model: Model = None) -> Response:
        """The same path under other plans, which are not kept."""
        return await answer_upload(path_of, request, model)

    return router


def _operation_routes(
    settings: HttpSettings, current_status: Callable[[], WorkerStatus]
) -> APIRouter:
    registry = CollectorRegistry()
    registry.register(ServiceCollector(settings, current_status))
    ProcessCollector(registry=registry)
    router = APIRouter()
    probe: dict[str, Any] = {
        "response_model": Health,
        "responses": {503: {"model": Health}},
        "openapi_extra": {"security": []},
    }

    @router.get("/healthz", **probe)
    async def healthz() -> Response:
        """Fails when the worker's loop is stuck, so that it should be restarted."""
        now = current_status()
        return json(Health(now.phase, now.detail), 200 if now.healthy else 503)

    @router.get("/readyz", **probe)
    async def readyz() -> Response:
        """Fails while starting, restoring or cut off from the broker. A standby is ready."""
        now = current_status()
        return json(Health(now.phase, now.detail), 200 if now.ready else 503)

    @router.get("/metrics", response_class=Response)
    def metrics(request: Request) -> Response:
        """Prometheus metrics."""
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), media_type=media_type)

    return router


def _redirect_to_owner(models: Directory, key: str, request: Request) -> None:
    """`?asked=` lists the shards that a request has been to, so that redirects cannot loop."""
    listed = request.query_params.get("asked")
    asked = set(map(int, re.findall(r"[0-9]{1,9}", listed or "")))
    if not (owner := models.owner(key, asked)):
        return
    if listed is not None and asked >= models.views.keys():
        raise HTTPException(503, "Models are moving between workers.", {"Retry-After": "1"})
    been = "-".join(map(str, sorted(asked.union(models.views))))
    query = request.url.include_query_params(asked=been).query
    location = f"{owner}{request.scope['path']}?{query}"
    raise HTTPException(307, f"Ask {owner} about this model.", {"Location": location})
