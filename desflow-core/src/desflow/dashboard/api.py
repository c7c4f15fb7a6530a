"""The routes: the page's files, the views, and the changes that a client may send."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from functools import partial
from importlib.resources import files
from pathlib import PurePath
from typing import Any

import orjson
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import Route

from desflow.dashboard.views import Views, plain
from desflow.dashboard.watch import INTERVAL, Thrift
from desflow.plugins.errors import suggest
from desflow.plugins.records import capture

logger = logging.getLogger("desflow")

_LARGEST_BODY = 1_000_000
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FILES = {file.name: file for file in (files("desflow.dashboard") / "page").iterdir()}
_FILES["plotly.js"] = files("plotly") / "package_data" / "plotly.min.js"


def application(views: Views) -> Starlette:
    routes = [
        Route("/", _index),
        Route("/files/{token}/{name}", _file),
        Route("/api/events", partial(_events, views)),
        Route("/api/run", partial(_set_run, views), methods=["PUT"]),
        Route("/api/parameters/{path:path}", partial(_set_parameter, views), methods=["PUT"]),
        Route("/api/{view}", partial(_view, views)),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refuse, 500: _refuse})


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code)
    logger.error("The dashboard could not answer: %r", error)
    return _json({"error": repr(error)}, 500)


def _json(value: Any, status: int = 200) -> Response:
    return Response(capture(value) + b"\n", status, media_type="application/json")


async def _index(request: Request) -> Response:
    page = _FILES["index.html"].read_text("utf-8")
    return HTMLResponse(page.replace("{token}", request.scope["token"]))


async def _file(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _FILES:
        raise HTTPException(404)
    return Response(_FILES[name].read_bytes(), media_type=_TYPES.get(PurePath(name).suffix))


def _find(views: Views, name: str, request: Request) -> Callable[[], Any]:
    known = views.given(request.query_params)
    if name not in known:
        raise HTTPException(404, f"there is no view {name!r:.80}; {suggest(name, known)}")
    return known[name]


async def _view(views: Views, request: Request) -> Response:
    return _json(_find(views, request.path_params["view"], request)())


async def _events(views: Views, request: Request) -> Response:
    names = request.query_params.get("views", "parameters,changes,state").split(",")
    chosen = {name: _find(views, name, request) for name in names}

    # Nothing is queued for a client: the next message is made once it has taken the last.
    async def messages() -> AsyncIterator[bytes]:
        sent: dict[str, bytes] = {}
        thrift = Thrift()
        while True:
            ended = views.watch.ended
            with thrift:
                texts = {name: capture(make()) for name, make in chosen.items()}
            news, sent = {n: text for n, text in texts.items() if text != sent.get(n)}, texts
            yield b"".join(b"event: %b\ndata: %b\n\n" % (n.encode(), t) for n, t in news.items())
            if ended:
                yield b"event: end\ndata: null\n\n"
                return
            for _ in range(max(1, round(thrift.rest / INTERVAL))):
                if not views.watch.ended:
                    await asyncio.sleep(INTERVAL)

    return StreamingResponse(messages(), media_type="text/event-stream")


async def _order(views: Views, request: Request, keys: set[str], example: str) -> dict[str, Any]:
    """The body of a request that changes the run."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_BODY:
            raise HTTPException(413, f"a body may have at most {_LARGEST_BODY} bytes")
    try:
        order = orjson.loads(body)
    except ValueError as error:
        raise HTTPException(400, f"expected JSON such as {example}: {error}") from None
    if not (isinstance(order, dict) and order and order.keys() <= keys):
        raise HTTPException(400, f"expected JSON such as {example}")
    if views.watch.ended:
        raise HTTPException(409, "the run has ended")
    return order


async def _set_parameter(views: Views, request: Request) -> Response:
    path = request.path_params["path"]
    order = await _order(views, request, {"value"}, '{"value": 3}')
    try:
        stored = views.watch.control.set(path, order["value"])
    except KeyError as error:
        raise HTTPException(404, str(error)) from None
    except ValueError as error:
        raise HTTPException(422, str(error)) from None
    return _json({"path": path, "value": plain(stored)})


async def _set_run(views: Views, request: Request) -> Response:
    control = views.watch.control
    order = await _order(views, request, {"paused", "factor"}, '{"paused": true, "factor": 0.1}')
    if not isinstance(order.get("paused", False), bool):
        raise HTTPException(422, "paused must be true or false")
    try:
        if "factor" in order:
            control.set_factor(order["factor"])
    except ValueError as error:
        raise HTTPException(422, str(error)) from None
    if "paused" in order:
        (control.pause if order["paused"] else control.resume)()
    return _json(order)
