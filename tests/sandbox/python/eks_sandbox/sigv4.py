"""Checks AWS Signature Version 4, in a header or in a presigned URL."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import quote, unquote

from .call import AwsError, Credentials
from .world import World

ALGORITHM = "AWS4-HMAC-SHA256"
ALLOWED_SKEW = 15 * 60
AUTHORIZATION = re.compile(
    ALGORITHM + r" Credential=([^,\s]+),\s*SignedHeaders=([^,\s]+),\s*Signature=(\S+)"
)


@dataclass(frozen=True)
class Signed:
    credentials: Credentials
    region: str
    service: str
    """The signing name, such as `elasticloadbalancing`."""


@dataclass(frozen=True)
class Claim:
    """What a request says of its signature, before anything is checked."""

    access_key_id: str
    day: str
    region: str
    service: str
    signed_headers: str
    signature: str
    timestamp: str
    session_token: str | None


def claim(query: str, headers: Mapping[str, str]) -> Claim:
    """`headers` must have lower-case names."""
    fields: Mapping[str, str] = headers
    if "authorization" in headers:
        match = AUTHORIZATION.fullmatch(headers["authorization"])
        parts = match.groups() if match else ("", "", "")
    else:
        fields = {name.lower(): value for name, value in _pairs(query)}
        if "x-amz-signature" not in fields:
            raise AwsError("MissingAuthenticationToken", "Missing Authentication Token", 403)
        parts = tuple(
            fields.get(f"x-amz-{name}", "") for name in ("credential", "signedheaders", "signature")
        )
    scope = parts[0].split("/")
    if len(scope) != 5 or "host" not in parts[1].split(";") or "x-amz-date" not in fields:
        raise AwsError("IncompleteSignature", "The request signature is not complete.", 400)
    key, day, region, service, _ = scope
    token = fields.get("x-amz-security-token")
    return Claim(key, day, region, service, parts[1], parts[2], fields["x-amz-date"], token)


def live_keys(world: World, access_key_id: str, session_token: str | None) -> Credentials:
    """Of any account."""
    credentials = world.cloud.credentials.get(access_key_id)
    if credentials is None or credentials.session_token != session_token:
        message = "The security token included in the request is invalid."
        raise AwsError("InvalidClientTokenId", message, 403)
    if world.clock.now() >= credentials.expires:
        raise AwsError("ExpiredToken", "The security token included in the request is expired", 403)
    return credentials


def verify(
    world: World, method: str, path: str, query: str, headers: Mapping[str, str], body: bytes
) -> Signed:
    """`path` and `query` are as they were sent, still percent-encoded.

    A presigned URL lasts 15 minutes whatever its `X-Amz-Expires`, as it does for STS.
    """
    headers = {name.lower(): value for name, value in headers.items()}
    said = claim(query, headers)
    credentials = live_keys(world, said.access_key_id, said.session_token)
    try:
        signed_at = datetime.strptime(said.timestamp, "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC)
    except ValueError:
        raise AwsError("IncompleteSignature", "X-Amz-Date is not a valid date.", 400) from None
    if abs(world.clock.now() - signed_at.timestamp()) > ALLOWED_SKEW:
        raise AwsError("SignatureDoesNotMatch", f"Signature expired: {said.timestamp}", 403)

    arguments = sorted(
        (quote(name, safe=""), quote(value, safe=""))
        for name, value in _pairs(query)
        if name != "X-Amz-Signature"
    )
    # S3 alone encodes the path only once, and takes the body's hash from a header.
    is_s3, body_hash = said.service == "s3", hashlib.sha256(body).hexdigest()
    request = [
        method,
        quote(unquote(path) if is_s3 else path or "/"),
        "&".join(f"{name}={value}" for name, value in arguments),
        *(f"{h}:{' '.join(headers.get(h, '').split())}" for h in said.signed_headers.split(";")),
        "",
        said.signed_headers,
        headers.get("x-amz-content-sha256", "UNSIGNED-PAYLOAD") if is_s3 else body_hash,
    ]
    scope = [said.day, said.region, said.service, "aws4_request"]
    digest = hashlib.sha256("\n".join(request).encode()).hexdigest()
    key = f"AWS4{credentials.secret_access_key}".encode()
    for part in [*scope, "\n".join([ALGORITHM, said.timestamp, "/".join(scope), digest])]:
        key = hmac.digest(key, part.encode(), "sha256")
    if key.hex() != said.signature:
        raise AwsError(
            "SignatureDoesNotMatch",
            "The request signature we calculated does not match the signature you provided. "
            "Check your AWS Secret Access Key and signing method.",
            403,
        )
    return Signed(credentials, said.region, said.service)


def _pairs(query: str) -> list[tuple[str, str]]:
    split = (pair.partition("=") for pair in query.split("&") if pair)
    return [(unquote(name), unquote(value)) for name, _, value in split]
