"""The hashes and checksums that S3 holds a request's body to."""

import base64
import hashlib

from ..call import AwsError
from ..models import Model
from ..s3.objects import crc32
from ..world import World
from .parse import Request


def check(world: World, operation: Model, request: Request) -> None:
    headers, body = request.headers, request.body
    claimed = headers.get("x-amz-content-sha256")
    if not claimed and "authorization" in headers:
        message = "Missing required header for this request: x-amz-content-sha256"
        raise AwsError("InvalidRequest", message)
    if claimed and claimed.startswith("STREAMING-"):
        raise world.unsupported("aws-chunked bodies")
    if claimed not in (None, "UNSIGNED-PAYLOAD", hashlib.sha256(body).hexdigest()):
        message = "The provided 'x-amz-content-sha256' header does not match what was computed."
        raise AwsError("XAmzContentSHA256Mismatch", message)

    digests = {
        "content-md5": base64.b64encode(hashlib.md5(body).digest()).decode(),
        "x-amz-checksum-crc32": crc32(body),
    }
    given = [name for name in headers if name in digests or name.startswith("x-amz-checksum-")]
    for name in set(given) - {"x-amz-checksum-mode"}:
        if name not in digests:
            raise world.unsupported(f"the header {name}")
        if headers[name] != digests[name]:
            message = f"The {name} you specified did not match the calculated checksum."
            raise AwsError("BadDigest", message)
    if not given and operation.http_checksum.get("requestChecksumRequired"):
        message = "Missing required header for this request: Content-MD5 OR x-amz-checksum-*"
        raise AwsError("InvalidRequest", message)
