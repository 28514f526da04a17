"""From an HTTP request to an operation and its parameters."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from urllib.parse import parse_qsl, unquote

from botocore.utils import parse_timestamp
from moto.core.parse import PROTOCOL_PARSERS, RequestParserError
from werkzeug.datastructures import Headers, MultiDict

from ..call import AwsError, Shape
from ..models import DIALECTS, Model, service_model


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: str
    headers: dict[str, str]
    """By lower-case name."""
    body: bytes


class UnknownOperation(Exception):
    pass


def parse(service: str, request: Request) -> tuple[Model, Shape]:
    model = service_model(service)
    values = MultiDict(parse_qsl(request.query, keep_blank_values=True))
    labels: dict[str, str] = {}
    try:
        if model.protocol in ("query", "ec2"):
            values.update(parse_qsl(request.body.decode(), keep_blank_values=True))
            name = values.get("Action", "")
        elif model.protocol == "json":
            name = request.headers.get("x-amz-target", "").rpartition(".")[2]
        else:
            name, labels = _route(service, request, values)
        if name not in model.operation_names:
            raise UnknownOperation(name or f"{request.method} {request.path}")
        operation = model.operation_model(name)
        params = PROTOCOL_PARSERS[model.protocol](operation, timestamp_parser=_timestamp).parse(
            {
                "method": request.method,
                "values": values,
                "headers": Headers(request.headers),
                "body": request.body,
                "url_path": request.path,
                "url_params": labels,
            }
        )
    except (RequestParserError, ValueError, TypeError, AttributeError) as error:
        raise AwsError(DIALECTS[service].invalid, f"Malformed request: {error}") from None
    if model.protocol.startswith("rest") and operation.input_shape:
        # moto's parser gives an empty list for a list that the query string lacks.
        for member, shape in operation.input_shape.members.items():
            if shape.serialization.get("location") == "querystring" and params.get(member) == []:
                del params[member]
    return operation, params


def _timestamp(value: object) -> datetime:
    parsed: datetime = parse_timestamp(value)
    return parsed


def _route(service: str, request: Request, values: MultiDict[str, str]) -> tuple[str, Shape]:
    for method, pattern, literals, name in _routes(service):
        match = pattern.fullmatch(request.path) if method == request.method else None
        if match and all(key in values or key in request.headers for key in literals):
            return name, {label: unquote(value) for label, value in match.groupdict().items()}
    return "", {}


@cache
def _routes(service: str) -> list[tuple[str, re.Pattern[str], list[str], str]]:
    model = service_model(service)
    routes = []
    for name in model.operation_names:
        operation = model.operation_model(name)
        http, literals = operation.http_trait, list(operation.http_trait.query_args)
        if service == "s3":
            if operation.deprecated:
                continue
            literals += _required_arguments(operation.input_shape)
        pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", http.path.rstrip("/"))
        pattern = re.sub(r"\{(\w+)\+\}", r"(?P<\1>.+)", pattern)
        routes.append((http.method, re.compile(pattern + "/?"), literals, name))
    # A literal segment wins over a label.
    return sorted(routes, key=lambda route: (route[1].groups, -len(route[2])))


def _required_arguments(shape: Model) -> list[str]:
    """Several of S3's operations share a path, and differ only in these."""
    places = (shape.members[name].serialization for name in shape.required_members)
    return [each["name"] for each in places if each.get("location") in ("querystring", "header")]
