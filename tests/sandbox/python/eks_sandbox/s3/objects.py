"""Objects, which are held in memory."""

import base64
import hashlib
import zlib
from urllib.parse import quote

from ..call import AwsError, Call, Shape
from .store import Store, Stored

_NAMING = "Bucket Key ExpectedBucketOwner"
_GIVEN_BACK = "CacheControl ChecksumCRC32 ContentEncoding ContentType Metadata"
_PUT = "Body ChecksumAlgorithm ContentLength ContentMD5 IfMatch IfNoneMatch ServerSideEncryption"


def crc32(body: bytes) -> str:
    return base64.b64encode(zlib.crc32(body).to_bytes(4)).decode()


class Objects(Store):
    def put_object(self, call: Call) -> Shape:
        params, objects = call.params, self.bucket(call).objects
        self.world.only("s3:PutObject", params, f"{_NAMING} {_GIVEN_BACK} {_PUT}")
        if params.get("ServerSideEncryption", "AES256") != "AES256":
            raise self.world.unsupported("objects under a KMS key")
        if len(params["Key"].encode()) > 1024:
            raise AwsError("KeyTooLongError", "Your key is too long")
        old = self._stored(call) if "IfMatch" in params else objects.get(params["Key"])
        if old and (
            "IfNoneMatch" in params or params.get("IfMatch") not in (None, old.headers["ETag"])
        ):
            message = "At least one of the pre-conditions you specified did not hold"
            raise AwsError("PreconditionFailed", message, 412)
        body = params.get("Body", b"")
        result = {"ETag": f'"{hashlib.md5(body).hexdigest()}"', "ServerSideEncryption": "AES256"}
        headers = {"ContentType": "binary/octet-stream", **result}
        headers |= {name: params[name] for name in _GIVEN_BACK.split() if name in params}
        objects[params["Key"]] = Stored(body, self.world.clock.now(), headers)
        return result

    def _stored(self, call: Call) -> Stored:
        if not (found := self.bucket(call).objects.get(call.params["Key"])):
            raise AwsError("NoSuchKey", "The specified key does not exist.")
        return found

    def get_object(self, call: Call) -> Shape:
        self.world.only("s3:GetObject", call.params, f"{_NAMING} ChecksumMode")
        found = self._stored(call)
        return found.headers | {"Body": found.body, "LastModified": int(found.modified)}

    def delete_object(self, call: Call) -> Shape:
        self.world.only("s3:DeleteObject", call.params, _NAMING)
        self.bucket(call).objects.pop(call.params["Key"], None)
        return {}

    def list_objects_v2(self, call: Call) -> Shape:
        params, bucket = call.params, self.bucket(call)
        prefix, delimiter = params.get("Prefix", ""), params.get("Delimiter")
        limit = min(params.get("MaxKeys", 1000), 1000)
        if limit < 0:
            raise AwsError("InvalidArgument", "max-keys cannot be negative")
        entries: dict[str, Stored | None] = {}
        for key, stored in bucket.objects.items():
            if limit and key.startswith(prefix) and key > params.get("StartAfter", ""):
                if delimiter and (at := key.find(delimiter, len(prefix))) >= 0:
                    entries[key[: at + len(delimiter)]] = None
                else:
                    entries[key] = stored
        asked = params.get("ContinuationToken")
        page, token = self.world.page(
            call, entries, str, token=asked, limit=limit, bad_token="InvalidArgument"
        )

        def shown(text: str) -> str:
            return quote(text) if "EncodingType" in params else text

        return {
            "Name": bucket.name,
            "Prefix": shown(prefix),
            "EncodingType": params.get("EncodingType"),
            "MaxKeys": limit,
            "KeyCount": len(page),
            "IsTruncated": token is not None,
            "ContinuationToken": asked,
            "NextContinuationToken": token,
            "Contents": [_listed(shown(key), found) for key in page if (found := entries[key])],
            "CommonPrefixes": [{"Prefix": shown(key)} for key in page if not entries[key]],
        }


def _listed(key: str, stored: Stored) -> Shape:
    return {
        "Key": key,
        # S3 keeps whole seconds.
        "LastModified": int(stored.modified),
        "ETag": stored.headers["ETag"],
        "Size": len(stored.body),
        "StorageClass": "STANDARD",
    }
