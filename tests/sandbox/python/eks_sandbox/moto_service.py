"""A service whose state moto keeps."""

import json
import os
from functools import cache
from typing import Any, ClassVar

from botocore.awsrequest import HeadersDict
from botocore.parsers import create_parser
from botocore.serialize import create_serializer
from botocore.utils import percent_encode_sequence
from moto.core import responses, utils
from moto.core.request import Request

from .call import AwsError, Call, Shape
from .models import service_model
from .service import Operation, Service

# moto reads its settings from the environment, where a user's own must not count.
for _name in [name for name in os.environ if name.startswith("MOTO_")]:
    del os.environ[_name]
os.environ["MOTO_IAM_LOAD_MANAGED_POLICIES"] = "true"

# moto would list every member of its response class on each call.
vars(responses)["method_names_from_class"] = cache(utils.method_names_from_class)


class MotoService(Service):
    """A method mends an operation and calls `moto`; those in `unchanged` go straight there."""

    responder: ClassVar[Any]
    """moto's response class for the service."""
    unchanged: ClassVar[tuple[str, ...]] = ()

    def operation(self, name: str) -> Operation | None:
        return self.moto if name in self.unchanged else super().operation(name)

    def moto(self, call: Call, params: Shape | None = None) -> Shape:
        """Runs the call in moto, with other parameters if they are given.

        It goes over moto's wire format, which unlike its classes is the same in every release.
        """
        model = service_model(self.name)
        operation = model.operation_model(call.operation)
        sent = create_serializer(model.protocol, include_validation=False).serialize_to_request(
            call.params if params is None else params, operation
        )
        body = sent["body"]
        if isinstance(body, dict):
            body = percent_encode_sequence(body)
        # Never contacted: moto reads the region from the address.
        url = f"http://{model.endpoint_prefix}.{call.region}.amazonaws.com/"
        headers = sent["headers"] | {"x-moto-account-id": self.world.account}
        status, headers, body = self.responder.dispatch(
            Request.from_primitives("POST", url, headers, body)
        )
        reply = {
            "status_code": int(status),
            "headers": HeadersDict(headers),
            "body": body.encode() if isinstance(body, str) else body,
        }
        if model.protocol == "json" and int(status) < 300 and not json.loads(body or "null"):
            return {}
        result: Shape = create_parser(model.protocol).parse(reply, operation.output_shape)
        result.pop("ResponseMetadata", None)
        if int(status) >= 300:
            raise AwsError(result["Error"]["Code"], result["Error"].get("Message") or "")
        return result
