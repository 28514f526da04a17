"""The settings that cannot be changed here, as a new bucket has them."""

import hashlib

from ..call import AwsError, Call, Shape
from .store import Store


class Defaults(Store):
    def get_bucket_acl(self, call: Call) -> Shape:
        self.bucket(call)
        owner = {"ID": hashlib.sha256(self.world.account.encode()).hexdigest()}
        grant = {"Grantee": owner | {"Type": "CanonicalUser"}, "Permission": "FULL_CONTROL"}
        return {"Owner": owner, "Grants": [grant]}

    def get_bucket_encryption(self, call: Call) -> Shape:
        self.bucket(call)
        default = {"SSEAlgorithm": "AES256"}
        rule = {
            "ApplyServerSideEncryptionByDefault": default,
            "BucketKeyEnabled": False,
            "BlockedEncryptionTypes": {"EncryptionType": ["SSE-C"]},
        }
        return {"ServerSideEncryptionConfiguration": {"Rules": [rule]}}

    def get_bucket_request_payment(self, call: Call) -> Shape:
        self.bucket(call)
        return {"Payer": "BucketOwner"}

    def _empty(self, call: Call) -> Shape:
        self.bucket(call)
        return {}

    get_bucket_accelerate_configuration = get_bucket_logging = get_bucket_versioning = _empty

    def get_bucket_cors(self, call: Call) -> Shape:
        raise self._missing(call, "NoSuchCORSConfiguration", "CORS")

    def get_bucket_replication(self, call: Call) -> Shape:
        raise self._missing(call, "ReplicationConfigurationNotFoundError", "replication")

    def get_bucket_website(self, call: Call) -> Shape:
        raise self._missing(call, "NoSuchWebsiteConfiguration", "website")

    def get_object_lock_configuration(self, call: Call) -> Shape:
        raise self._missing(call, "ObjectLockConfigurationNotFoundError", "Object Lock")

    def _missing(self, call: Call, code: str, what: str) -> AwsError:
        self.bucket(call)
        return AwsError(code, f"The {what} configuration does not exist", 404)
