"""Access entries, and the access policies associated with them."""

from ..call import Call, Principal, Shape
from . import rights
from .account import Account
from .authorization import POLICY_ROLES
from .errors import in_use, invalid, invalid_request, not_found
from .fleet import Fleet, Part
from .model import AccessEntry, Cluster
from .tags import checked_tags

_RESERVED = ("system:", "eks:", "aws:", "amazon:", "iam:")

_NODE_TYPES = {
    "EC2_LINUX": ("system:node:{{EC2PrivateDNSName}}", ["system:nodes"]),
    "FARGATE_LINUX": ("system:node:{{SessionName}}", ["system:nodes", "system:node-proxier"]),
}


def admit_creator(fleet: Fleet, cluster: Cluster, creator: Principal) -> None:
    """In CONFIG_MAP mode the API hides all entries, and they stand for `aws-auth`."""
    entry = _add(fleet, cluster, creator.iam_arn, creator.unique_id, "STANDARD")
    policy = _policy_arn(fleet, "AmazonEKSClusterAdminPolicy")
    _associate(fleet, entry, policy, {"type": "cluster"})


def admit_compute(fleet: Fleet, cluster: Cluster, role: Shape, kind: str) -> None:
    """An entry that is already there is kept, even one for an earlier role of the same name."""
    if role["Arn"] not in cluster.entries:
        _add(fleet, cluster, role["Arn"], role["RoleId"], kind)


def dismiss_compute(cluster: Cluster, role_arn: str) -> None:
    """Removes a role's entry with the last node group or profile that uses the role."""
    used = {group.shape["nodeRole"] for group in cluster.nodegroups.values()}
    used |= {profile.shape["podExecutionRoleArn"] for profile in cluster.profiles.values()}
    entry = cluster.entries.get(role_arn)
    if entry and entry.shape["type"] in _NODE_TYPES and role_arn not in used:
        del cluster.entries[role_arn]


class Access(Part):
    def create_access_entry(self, call: Call) -> Shape:
        cluster, params = self._cluster(call), call.params
        arn, kind = params["principalArn"], params.get("type", "STANDARD")
        if kind != "STANDARD" and kind not in _NODE_TYPES:
            raise self.world.unsupported(f"access entries of type {kind}")
        if ":iam::" not in arn or ":role/aws-service-role/" in arn:
            raise invalid("The principalArn parameter format is not valid")
        if arn in cluster.entries:
            raise in_use("The specified access entry resource is already in use on this cluster.")
        # Only a standard entry may name another account's principal.
        owner = (self.world.cloud.owner(arn) if kind == "STANDARD" else None) or self.world
        found = rights.principal(Account(owner, call.region), arn)
        if not found or not owner.visible(call, arn):
            raise invalid("The specified principalArn is invalid: invalid principal.")
        identity, tags = _checked_identity(kind, params), checked_tags(params.get("tags", {}))
        entry = _add(self.fleet, cluster, arn, found.get("RoleId") or found["UserId"], kind)
        entry.shape.update(identity, tags=tags)
        self.fleet.changed(cluster)
        return {"accessEntry": entry.shape}

    def describe_access_entry(self, call: Call) -> Shape:
        return {"accessEntry": self._entry(call).shape}

    def update_access_entry(self, call: Call) -> Shape:
        shape = self._entry(call).shape
        shape.update(_checked_identity(shape["type"], call.params))
        shape["modifiedAt"] = self.world.clock.now()
        return {"accessEntry": shape}

    def delete_access_entry(self, call: Call) -> Shape:
        cluster = self._cluster(call)
        del cluster.entries[self._entry(call).shape["principalArn"]]
        self.fleet.changed(cluster)
        return {}

    def list_access_entries(self, call: Call) -> Shape:
        policy, entries = call.params.get("associatedPolicyArn"), self._cluster(call).entries
        arns = [arn for arn, entry in entries.items() if not policy or policy in entry.policies]
        return self.fleet.page(call, "accessEntries", arns)

    def list_access_policies(self, call: Call) -> Shape:
        policies = [{"name": name, "arn": _policy_arn(self.fleet, name)} for name in POLICY_ROLES]
        return self.fleet.page(call, "accessPolicies", policies, "name")

    def associate_access_policy(self, call: Call) -> Shape:
        entry, policy, scope = (
            self._entry(call),
            call.params["policyArn"],
            call.params["accessScope"],
        )
        if entry.shape["type"] != "STANDARD":
            raise invalid("This operation can only be performed on an entry of type STANDARD.")
        if policy not in (_policy_arn(self.fleet, name) for name in POLICY_ROLES):
            raise not_found("The specified policyArn could not be found.")
        if not scope.get("type") or (scope["type"] == "namespace") != bool(scope.get("namespaces")):
            raise invalid("An access scope has namespaces if and only if its type is namespace.")
        associated = _associate(self.fleet, entry, policy, scope)
        return {**_names(entry), "associatedAccessPolicy": associated}

    def disassociate_access_policy(self, call: Call) -> Shape:
        if not self._entry(call).policies.pop(call.params["policyArn"], None):
            raise not_found("The specified policyArn is not associated with the access entry.")
        return {}

    def list_associated_access_policies(self, call: Call) -> Shape:
        entry = self._entry(call)
        page = self.fleet.page(
            call, "associatedAccessPolicies", entry.policies.values(), "policyArn"
        )
        return _names(entry) | page

    def _cluster(self, call: Call) -> Cluster:
        cluster = self.fleet.active_cluster(call) if call.changing else self.fleet.cluster(call)
        if cluster.shape["accessConfig"]["authenticationMode"] == "CONFIG_MAP":
            raise invalid_request(
                "The cluster's authentication mode must be set to one of "
                "[API, API_AND_CONFIG_MAP] to perform this operation."
            )
        return cluster

    def _entry(self, call: Call) -> AccessEntry:
        if entry := self._cluster(call).entries.get(call.params["principalArn"]):
            return entry
        raise not_found("The specified principalArn could not be found.")


def _add(fleet: Fleet, cluster: Cluster, arn: str, principal_id: str, kind: str) -> AccessEntry:
    world, name = fleet.world, arn.rsplit("/", 1)[-1]
    is_role = ":role/" in arn
    owner = world.cloud.owner(arn) or world
    session = owner.arn("sts", "", f"assumed-role/{name}/{{{{SessionName}}}}")
    username, groups = _NODE_TYPES.get(kind, (session if is_role else arn, []))
    resource = f"{'role' if is_role else 'user'}/{owner.account}/{name}"
    shape = {
        "clusterName": cluster.name,
        "principalArn": arn,
        "accessEntryArn": fleet.arn(cluster, "access-entry", resource),
        "type": kind,
        "username": username,
        "kubernetesGroups": groups,
        "createdAt": world.clock.now(),
        "modifiedAt": world.clock.now(),
        "tags": {},
    }
    entry = cluster.entries[arn] = AccessEntry(shape, principal_id)
    return entry


def _checked_identity(kind: str, params: Shape) -> Shape:
    identity: Shape = {
        key: params[key] for key in ("username", "kubernetesGroups") if key in params
    }
    if kind != "STANDARD" and any(identity.values()):
        raise invalid(f"An access entry of type {kind} takes no username or Kubernetes groups.")
    for name in (identity.get("username", ""), *identity.get("kubernetesGroups", ())):
        if name.startswith(_RESERVED):
            raise invalid(f"The name {name} is invalid: it cannot start with a reserved prefix.")
    return identity if kind == "STANDARD" else {}


def _associate(fleet: Fleet, entry: AccessEntry, policy: str, scope: Shape) -> Shape:
    now = fleet.world.clock.now()
    associated = entry.policies.setdefault(policy, {"policyArn": policy, "associatedAt": now})
    associated.update(accessScope={"namespaces": [], **scope}, modifiedAt=now)
    return associated


def _policy_arn(fleet: Fleet, name: str) -> str:
    return f"arn:{fleet.world.partition}:eks::aws:cluster-access-policy/{name}"


def _names(entry: AccessEntry) -> Shape:
    return {name: entry.shape[name] for name in ("clusterName", "principalArn")}
