"""The least time that one run's delays allow.

Each chain is an order that AWS, or the safety of DNS, forces. None is read from the broker.
"""

from .sandbox import Draws

# AWS's word on how long a change generally takes to reach all of Route 53's servers.
_PROPAGATION = 60


def provision(draws: Draws, speed: float) -> float:
    def slowest(name: str) -> float:
        return max(draws[name], default=0)

    pods, addons = slowest("eks.pod.start"), draws["eks.addon.create"]
    published = _first_record(draws, speed)
    if draws["eks.fargate.create"]:
        # A pod that is made before its profile is never placed, so add-ons come after it.
        workloads = slowest("eks.fargate.create") + max(pods, published, *addons)
    else:
        # The first two, vpc-cni and kube-proxy, need no node. EKS calls any other degraded if it
        # comes before the nodes, and is slow to take that back.
        on_nodes = max(pods, published, *addons[2:])
        workloads = max(*addons[:2], slowest("eks.nodegroup.create") + on_nodes)
    return max(
        slowest("eks.cluster.create") + workloads,
        # No image is pulled without a way out.
        slowest("ec2.nat.create") + pods,
        _zone_and_certificate(draws),
        # The alias needs the load balancer's name, but not that it is active.
        slowest("elbv2.create"),
    )


def new_subdomain(draws: Draws, speed: float) -> float:
    """For a cluster that runs already."""
    return max(_zone_and_certificate(draws), _first_record(draws, speed))


def _zone_and_certificate(draws: Draws) -> float:
    change = min(draws["route53.change"])
    # The key-signing key beside the delegation, and then signing, which Route 53 is reported to
    # refuse without one. ACM may ask as soon as it has the request, and resolvers would keep a
    # "no", or an unsigned answer that the DS would have to outlast.
    signed = 2 * change
    issued = min(draws["acm.records"]) + change + min(draws["acm.issue"])
    return signed + max(change, issued)


def _first_record(draws: Draws, speed: float) -> float:
    # external-dns writes as its pod starts. It keeps the change's id to itself, so nobody can ask
    # whether the record is in sync.
    return min(draws["external-dns.start"]) + _PROPAGATION / speed


def deprovision(draws: Draws, ttl: float) -> float:
    def slowest(name: str) -> float:
        return max(draws[name], default=0)

    change = min(draws["route53.change"])
    compute = slowest("eks.nodegroup.delete") + slowest("eks.fargate.delete")
    return max(
        compute + slowest("eks.cluster.delete"),
        compute + slowest("ec2.nat.delete"),
        slowest("elbv2.delete") + slowest("acm.release"),
        # The DS and its TTL, then signing, then the key's two changes beside the NS and its TTL.
        change + ttl + change + max(2 * change, change + ttl),
    )
