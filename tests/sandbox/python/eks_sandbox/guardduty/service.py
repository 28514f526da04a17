"""GuardDuty as a service of the sandbox."""

import secrets
from collections.abc import Iterator

import jmespath

from ..call import Call, Shape
from ..eks.service import Eks
from ..iam import linked_role
from ..service import Resource, Service
from ..world import World
from . import coverage, management
from .detector import RUNTIME, Detector, default_features, rejected, timestamp

# Seconds between looks at the clusters. A guess: the guide says "periodically".
_ROUND = 60
_CLUSTER = "ResourceDetails.EksClusterDetails"
# For filters and sorting. A key that is not here is about ECS or instances, and has no value.
_PATHS = {
    "ACCOUNT_ID": "AccountId",
    "ADDON_VERSION": f"{_CLUSTER}.AddonDetails.AddonVersion",
    "CLUSTER_NAME": f"{_CLUSTER}.ClusterName",
    "COVERAGE_STATUS": "CoverageStatus",
    "EKS_CLUSTER_NAME": f"{_CLUSTER}.ClusterName",
    "ISSUE": "Issue",
    "MANAGEMENT_TYPE": f"{_CLUSTER}.ManagementType",
    "RESOURCE_TYPE": "ResourceDetails.ResourceType",
    "UPDATED_AT": "UpdatedAt",
}
_SETTINGS = "Enable Features FindingPublishingFrequency"


class GuardDuty(Service):
    name = "guardduty"

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.detectors: dict[str, Detector] = {}
        """By region."""
        self._next_round = 0.0

    def start(self) -> None:
        if not self.world.options.empty:
            features = [{"Name": RUNTIME, "Status": "ENABLED"}]
            for region in self.world.options.regions:
                self.world.call(
                    "guardduty", "CreateDetector", region, Enable=True, Features=features
                )

    def create_detector(self, call: Call) -> Shape:
        params, now = call.params, self.world.clock.now()
        self.world.only("guardduty:CreateDetector", params, f"{_SETTINGS} ClientToken Tags")
        token = params.get("ClientToken")
        if existing := self.detectors.get(call.region):
            if not token or token != existing.token:
                raise rejected("a detector already exists for the current account")
            return {"DetectorId": existing.id}
        role = "role{}{}".format(*linked_role("guardduty.amazonaws.com"))
        shape = {
            "CreatedAt": timestamp(now),
            "FindingPublishingFrequency": "SIX_HOURS",
            "ServiceRole": self.world.arn("iam", "", role),
            "Features": default_features(now),
            "Tags": params.get("Tags", {}),
        }
        detector = Detector(secrets.token_hex(16), shape, token)
        detector.change(params, now)
        self.detectors[call.region] = detector
        self.world.created(detector.id)
        return {"DetectorId": detector.id}

    def get_detector(self, call: Call) -> Shape:
        return self._detector(call).shape

    def update_detector(self, call: Call) -> Shape:
        self.world.only("guardduty:UpdateDetector", call.params, f"{_SETTINGS} DetectorId")
        detector = self._detector(call)
        detector.change(call.params, self.world.clock.now())
        if not detector.runtime:
            detector.coverage, detector.observed = {}, {}
        return {}

    def delete_detector(self, call: Call) -> Shape:
        self._detector(call)
        del self.detectors[call.region]
        return {}

    def list_detectors(self, call: Call) -> Shape:
        detector = self.detectors.get(call.region)
        seen = detector and self.world.visible(call, detector.id)
        return {"DetectorIds": [detector.id] if detector and seen else []}

    def list_coverage(self, call: Call) -> Shape:
        params, found = call.params, list(self._detector(call).coverage.values())
        for criterion in params.get("FilterCriteria", {}).get("FilterCriterion", ()):
            found = [each for each in found if _meets(each, criterion)]
        order = params.get("SortCriteria", {})
        found.sort(
            key=lambda each: (_value(each, order.get("AttributeName")), each["ResourceId"]),
            reverse=order.get("OrderBy") == "DESC",
        )
        page, token = self.world.page(
            call,
            enumerate(found),
            lambda placed: f"{placed[0]:06}",
            token=params.get("NextToken"),
            limit=params.get("MaxResults"),
            default=50,
            bad_token="BadRequestException",
        )
        return {"Resources": [each for _, each in page], "NextToken": token}

    def _detector(self, call: Call) -> Detector:
        """GuardDuty has no error of its own for what is missing."""
        id, detector = call.params["DetectorId"], self.detectors.get(call.region)
        if not (detector and detector.id == id and self.world.visible(call, id)):
            raise rejected("the input detectorId is not owned by the current account")
        return detector

    def tick(self) -> None:
        clock = self.world.clock
        if clock.now() >= self._next_round:
            self._next_round = clock.now() + max(clock.scale(_ROUND), 0.3)
            for region, detector in self.detectors.items():
                if detector.runtime:
                    self._look(region, detector)

    def _look(self, region: str, detector: Detector) -> None:
        """Shows what the last round saw, so coverage always lags."""
        shown, now = detector.coverage, self.world.clock.now()
        detector.coverage = {}
        for name, seen in detector.observed.items():
            before = shown.get(name, {})
            is_same = before == seen | {"UpdatedAt": before.get("UpdatedAt")}
            detector.coverage[name] = before if is_same else seen | {"UpdatedAt": now}
        fleet = self.world.service(Eks).fleet
        account, detector.observed = fleet.account(region), {}
        for cluster in fleet.clusters.values():
            if cluster.region == region and cluster.shape["status"] in ("ACTIVE", "UPDATING"):
                wanted = management.is_managed(detector, cluster) and coverage.hosts(cluster)
                failure = management.provide(account, cluster) if wanted else None
                seen = coverage.observe(account, detector, cluster, failure)
                detector.observed[cluster.name] = seen

    def inventory(self) -> Iterator[Resource]:
        for region, detector in self.detectors.items():
            yield Resource("guardduty", "detector", region, detector.id)


def _value(resource: Shape, key: str | None) -> str:
    path = _PATHS.get(key or "")
    return str(jmespath.search(path, resource) or "") if path else ""


def _meets(resource: Shape, criterion: Shape) -> bool:
    value = _value(resource, criterion.get("CriterionKey"))
    condition = criterion.get("FilterCondition", {})
    is_wanted = value in (condition.get("Equals") or [value])
    return is_wanted and value not in condition.get("NotEquals", ())
