"""The form and the JSON endpoint. A request's values live only until its answer is sent."""

from collections.abc import Collection
from importlib.resources import files
from threading import Lock
from urllib.parse import parse_qsl

from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp

from hepafed.scoring.assessment import Assessment
from hepafed.scoring.assessor import Assessor
from hepafed.scoring.page import answer_to, form_page
from hepafed.scoring.typed_patient import NotScored, TypedPatient, read_typed
from hepafed.web.guard import Guard
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.card import ModelCard
from hepafed_shared.study.proposal import VERSION

_REFUSED = 422


def service(assessor: Assessor, hosts: Collection[str] = ()) -> ASGIApp:
    """`hosts` are the names that it answers to, besides loopback's."""
    # FastAPI's pages of documentation load scripts from the internet.
    app = FastAPI(
        title="hepafed",
        version=VERSION,
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    explaining = Lock()  # One explanation takes every core, and matplotlib's style is global.

    @app.get("/", include_in_schema=False)
    def blank(units: str = "") -> HTMLResponse:
        return HTMLResponse(form_page(assessor, {"system": units.upper()}))

    @app.get("/form.js", include_in_schema=False)
    def script() -> Response:
        content = files(__package__).joinpath("templates/form.js").read_bytes()
        return Response(content, media_type="text/javascript")

    @app.post("/", include_in_schema=False)
    async def submitted(request: Request) -> HTMLResponse:
        fields = dict(parse_qsl((await request.body()).decode(errors="replace")))
        return await run_in_threadpool(answered, fields)

    def answered(fields: dict[str, str]) -> HTMLResponse:
        with explaining:
            panel = answer_to(assessor, fields)
        return HTMLResponse(form_page(assessor, fields, panel), _REFUSED if panel.refusal else 200)

    @app.get("/api/model")
    def model_card() -> ModelCard:
        """The inputs with their ranges, units and levels, the outcomes, validation and limits."""
        return assessor.predictor.card

    @app.post("/api/predict")
    def predict(patient: TypedPatient) -> Assessment:
        """One patient's risks, risk groups, imputed inputs, clinical scores and queries."""
        return assessor.assess(read_typed(assessor.predictor, patient), explain=False)

    @app.post("/api/explain")
    def explain(patient: TypedPatient) -> Assessment:
        """The same, with the reasons."""
        with explaining:
            return assessor.assess(read_typed(assessor.predictor, patient))

    @app.exception_handler(HepafedError)
    def refused(request: Request, error: HepafedError) -> JSONResponse:
        return _refusal(str(error), error.problems if isinstance(error, NotScored) else {})

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> JSONResponse:
        """FastAPI's own answer would repeat the body, for the caller's log to keep."""
        problems = {".".join(map(str, e["loc"][:3])): e["msg"] for e in error.errors()}
        return _refusal('Post application/json such as {"values": {"age": 61}}.', problems)

    return Guard(app, hosts)


def _refusal(message: str, problems: dict[str, str]) -> JSONResponse:
    return JSONResponse({"error": message, "problems": problems}, _REFUSED)
