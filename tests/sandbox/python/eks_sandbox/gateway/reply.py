"""From a result or an error to an HTTP reply.

moto's serialisers guess at member names and skip what they cannot place. These refuse it.
"""

import base64
import json
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import formatdate
from functools import cache
from typing import Any
from xml.sax.saxutils import escape

from ..call import AwsError, Shape
from ..models import Model, service_model
from .validate import has_type

XML_HEAD = '<?xml version="1.0" encoding="UTF-8"?>\n'
ROUTE53_NAMESPACE = "https://route53.amazonaws.com/doc/2013-04-01/"
CONTENT_TYPES = {"json": "application/x-amz-json-1.1", "rest-json": "application/json"}
S3_NAMESPACE = "http://s3.amazonaws.com/doc/2006-03-01/"
XSI_NAMESPACE = "http://www.w3.org/2001/XMLSchema-instance"
# botocore's model lacks these names, and other SDKs check them.
S3_ROOTS = {
    "GetBucketAccelerateConfiguration": "AccelerateConfiguration",
    "GetBucketAcl": "AccessControlPolicy",
    "GetBucketLifecycleConfiguration": "LifecycleConfiguration",
    "GetBucketLogging": "BucketLoggingStatus",
    "GetBucketRequestPayment": "RequestPaymentConfiguration",
    "GetBucketTagging": "Tagging",
    "GetBucketVersioning": "VersioningConfiguration",
    "ListBuckets": "ListAllMyBucketsResult",
    "ListObjectsV2": "ListBucketResult",
}


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict[str, str]
    body: str | bytes


def result_reply(operation: Model, result: Shape) -> Reply:
    model, shape, request_id = operation.service_model, operation.output_shape, str(uuid.uuid4())
    headers = _headers(model, request_id)
    status = operation.http.get("responseCode", 200)
    result = dict(result) if shape else {}
    for name, member in shape.members.items() if shape else ():
        place, wire_name = member.serialization.get("location"), member.serialization.get("name")
        if place == "header" and result.get(name) is not None:
            value, is_date = result.pop(name), member.type_name == "timestamp"
            headers[wire_name] = formatdate(_epoch(value), usegmt=True) if is_date else str(value)
        elif place == "headers":
            headers |= {wire_name + key: value for key, value in result.pop(name, {}).items()}

    if model.service_name == "s3":
        return Reply(status, headers, _s3_body(operation, result))
    if model.protocol in CONTENT_TYPES:
        body = json.dumps(_json(shape, result) if shape else {})
        return Reply(status, headers, "" if status == 204 else body)
    inner = _xml_members(shape, result) if shape else ""
    root = f"{operation.name}Response"
    if model.protocol == "ec2":
        inner = _tag("requestId", request_id) + inner + ("" if shape else _tag("return", "true"))
    elif model.protocol == "query":
        inner = _tag(f"{operation.name}Result", inner) if shape else ""
        inner += _tag("ResponseMetadata", _tag("RequestId", request_id))
    elif shape:
        root = shape.name
    return Reply(status, headers, _document(model, root, inner))


def _s3_body(operation: Model, result: Shape) -> str | bytes:
    shape = operation.output_shape
    if shape and (payload := shape.serialization.get("payload")):
        if (member := shape.members[payload]).type_name == "structure":
            inner = _xml_members(member, result[payload])
            return _document(operation.service_model, payload, inner)
        body: str | bytes = result[payload]
        return body
    if not result and operation.name not in S3_ROOTS:
        return ""
    return _document(operation.service_model, S3_ROOTS[operation.name], _xml_members(shape, result))


def error_reply(service: str, error: AwsError) -> Reply:
    model, request_id = service_model(service), str(uuid.uuid4())
    headers = _headers(model, request_id)
    shape = _error_shapes(service).get(error.code)
    modelled = shape.metadata.get("error", {}).get("httpStatusCode") if shape else None
    status = error.status or modelled or 400

    if model.protocol in CONTENT_TYPES:
        body = _json(shape, error.fields) if shape else {}
        members = shape.members if shape else ()
        body["Message" if "Message" in members else "message"] = error.message
        if "ErrorCode" in members:
            body["ErrorCode"] = error.code
        if model.protocol == "json":
            body["__type"] = error.code
        return Reply(status, headers | {"x-amzn-ErrorType": error.code}, json.dumps(body))
    inner = _tag("Code", escape(error.code)) + _tag("Message", escape(error.message))
    if model.protocol == "ec2":
        inner = _tag("Errors", _tag("Error", inner)) + _tag("RequestID", request_id)
        return Reply(status, headers, XML_HEAD + _tag("Response", inner))
    if service == "s3":
        inner += _tag("RequestId", request_id)
        return Reply(status, headers, XML_HEAD + _tag("Error", inner))
    inner = _tag("Type", "Sender" if status < 500 else "Receiver") + inner
    inner = _tag("Error", inner + (_xml_members(shape, error.fields) if shape else ""))
    inner += _tag("RequestId", request_id)
    return Reply(status, headers, _document(model, "ErrorResponse", inner))


def plain_json(value: object) -> str:
    """For the control API: blobs as base64, and dates in ISO 8601."""

    def convert(other: object) -> object:
        if isinstance(other, bytes):
            return base64.b64encode(other).decode()
        return other.isoformat() if isinstance(other, datetime) else vars(other)

    return json.dumps(value, default=convert)


@cache
def _error_shapes(service: str) -> dict[str, Model]:
    if service == "ec2":  # It models no errors, and has thousands of shapes to look through.
        return {}
    return {shape.error_code: shape for shape in service_model(service).error_shapes}


def _headers(model: Model, request_id: str) -> dict[str, str]:
    content_type = CONTENT_TYPES.get(model.protocol, "text/xml;charset=UTF-8")
    id_header = "x-amz-request-id" if model.service_name == "s3" else "x-amzn-RequestId"
    return {"Content-Type": content_type, id_header: request_id}


def _document(model: Model, root: str, inner: str) -> str:
    unmodelled = S3_NAMESPACE if model.service_name == "s3" else ROUTE53_NAMESPACE
    namespace = model.metadata.get("xmlNamespace", unmodelled)
    return f'{XML_HEAD}<{root} xmlns="{namespace}">{inner}</{root}>'


def _tag(name: str, inner: str) -> str:
    return f"<{name}>{inner}</{name}>"


def _check(shape: Model, value: Any) -> str:
    kind: str = shape.type_name
    if not has_type(shape, value):
        raise TypeError(f"{shape.name} is a {kind}, not {value!r}")
    return kind


def _members(shape: Model, value: Shape) -> list[tuple[str, Model, Any]]:
    """The wire name, shape and value of each member that is present."""
    members = shape.members
    if unknown := value.keys() - members.keys():
        raise TypeError(f"{shape.name} has no member {sorted(unknown)}")
    return [
        (members[name].serialization.get("name", name), members[name], item)
        for name, item in value.items()
        if item is not None
    ]


def _epoch(value: datetime | float) -> float:
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    return value


def _iso(value: datetime | float) -> str:
    moment = datetime.fromtimestamp(_epoch(value), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _json(shape: Model, value: Any) -> Any:
    if shape.metadata.get("document"):
        return value
    match _check(shape, value):
        case "structure":
            return {name: _json(member, item) for name, member, item in _members(shape, value)}
        case "list":
            return [_json(shape.member, item) for item in value]
        case "map":
            return {key: _json(shape.value, item) for key, item in value.items()}
        case "timestamp" if shape.serialization.get("timestampFormat") == "iso8601":
            return _iso(value)
        case "timestamp":
            return round(_epoch(value), 3)
        case "blob":
            return base64.b64encode(value).decode()
    return value


def _xml_members(shape: Model, value: Shape) -> str:
    return "".join(_xml(name, member, item) for name, member, item in _members(shape, value))


def _xml(name: str, shape: Model, value: Any) -> str:
    match _check(shape, value):
        case "structure" if shape.name == "Grantee":  # The only one with an attribute.
            inner = _xml_members(shape, value | {"Type": None})
            attributes = f'xmlns:xsi="{XSI_NAMESPACE}" xsi:type="{value["Type"]}"'
            return f"<{name} {attributes}>{inner}</{name}>"
        case "structure":
            inner = _xml_members(shape, value)
        case "list" if shape.serialization.get("flattened"):
            return "".join(_xml(name, shape.member, item) for item in value)
        case "list":
            item_name = shape.member.serialization.get("name", "member")
            inner = "".join(_xml(item_name, shape.member, item) for item in value)
        case "map":
            inner = "".join(
                _tag("entry", _xml("key", shape.key, key) + _xml("value", shape.value, item))
                for key, item in value.items()
            )
        case "timestamp":
            inner = _iso(value)
        case "blob":
            inner = base64.b64encode(value).decode()
        case "boolean":
            inner = "true" if value else "false"
        case _:
            inner = escape(str(value), {"\r": "&#13;"})
    return _tag(name, inner)
