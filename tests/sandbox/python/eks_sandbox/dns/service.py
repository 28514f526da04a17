"""Runs the resolver, and lets tests stage breaks in the chain of trust."""

import dns.exception
import dns.name
import dns.rrset
from dns.name import Name
from dns.rdatatype import RdataType

from ..call import Shape
from ..service import BadRequest, Route, Service, check_fields
from ..world import World
from .outside import Outside
from .resolver import Resolver
from .server import HOST, Server
from .tree import DELEGATION_TTL, Break, Tree

RECORD_TTL = 60


class Dns(Service):
    name = "dns"
    shared = True

    def __init__(self, world: World) -> None:
        super().__init__(world)
        parent = dns.name.from_text(world.options.zone)
        self.tree = Tree(parent)
        self._outside = Outside(self.tree, parent)
        self._resolver = Resolver(self.tree, world.clock.now, world.clock.speed)
        self._anchor = world.options.dir / "dns" / "root.key"

    def start(self) -> None:
        self._anchor.parent.mkdir(parents=True, exist_ok=True)
        self._anchor.write_text(self.tree.trust_anchor())
        self._server = self.serve(HOST, 0)

    def serve(self, address: str, port: int) -> Server:
        return Server(self._reply, lambda: self.world.settings.dns_tcp, (address, port))

    def stop(self) -> None:
        self._server.close()

    def env(self) -> dict[str, str]:
        return {
            "EKS_BROKER_DNS_RESOLVERS": f"{HOST}:{self._server.port}",
            "EKS_BROKER_DNS_TRUST_ANCHOR": str(self._anchor),
        }

    def routes(self) -> dict[str, Route]:
        return {
            "GET dns/lookups": lambda _: self._resolver.lookups(),
            "POST dns/break": self._break,
            "POST dns/mend": self._mend,
            "POST dns/flush": self._flush,
            "POST dns/keep-keys": self._keep_keys,
            "POST dns/delegate": self._delegate,
            "POST dns/records": self._records,
            "POST dns/zones": self._zones,
        }

    def _reply(self, wire: bytes, *, tcp: bool) -> bytes | None:
        with self.world.lock:
            self.world.run_timers()
            try:
                return self._resolver.reply(wire, tcp=tcp)
            except Exception as error:
                self.world.bug(error)
                return None

    def _break(self, body: Shape) -> Shape:
        check_fields(body, {"zone": str, "kind": str}, ["zone", "kind"])
        zone = _name(body)
        if not self.tree.has_zone(zone):
            raise BadRequest(f"no zone is served under the name {zone}")
        try:
            self.tree.breaks[zone] = Break(body.get("kind"))
        except ValueError:
            kinds = ", ".join(kind.value for kind in Break)
            raise BadRequest(f"kind must be one of {kinds}") from None
        return self._flush(body)

    def _mend(self, body: Shape) -> Shape:
        if check_fields(body, {"zone": str}):
            self.tree.breaks.pop(_name(body), None)
        else:
            self.tree.breaks.clear()
        return self._flush(body)

    def _delegate(self, body: Shape) -> Shape:
        """As the owner of the zone above would. An empty list withdraws those records."""
        body = check_fields(body, {"zone": str, "name_servers": list, "ds": list}, ["zone"])
        zone, above = _name(body), self.tree.lowest_ancestor
        if zone == above.name or not zone.is_subdomain(above.name):
            raise BadRequest(f"zone must be below {above.name}")
        sets = []
        for field, rdtype in (("name_servers", RdataType.NS), ("ds", RdataType.DS)):
            if field in body:
                texts = [str(each) for each in body[field]]
                try:
                    sets.append(
                        dns.rrset.from_text_list(
                            zone, DELEGATION_TTL, "IN", rdtype, texts, None, dns.name.root, False
                        )
                    )
                except (ValueError, dns.exception.DNSException) as error:
                    raise BadRequest(f"{field}: {error}") from None
        for each in sets:
            if each:
                above.put(each)
            else:
                above.remove(zone, each.rdtype)
        return self._flush(body)

    def _records(self, body: Shape) -> Shape:
        """The resolver is not flushed: a team's DNS provider cannot do that either."""
        fields: Shape = {"name": str, "type": str, "values": list, "ttl": int}
        body = check_fields(body, fields, ["name", "type", "values"])
        name, ttl = _name(body, "name"), body.get("ttl", RECORD_TTL)
        zone = self._outside.publish(name, body["type"], body["values"], ttl)
        return {"zone": zone.name.to_text(omit_final_dot=True)}

    def _zones(self, body: Shape) -> None:
        body = check_fields(body, {"zone": str, "signed": bool}, ["zone"])
        try:
            self._outside.add_zone(_name(body), signed=body.get("signed", False))
        except dns.name.NameTooLong:
            raise BadRequest("zone leaves no room for the names in its SOA") from None

    def _keep_keys(self, _: Shape) -> Shape:
        self._resolver.keep_keys()
        return {}

    def _flush(self, _: Shape) -> Shape:
        self._resolver.flush()
        return {}


def _name(body: Shape, field: str = "zone") -> Name:
    try:
        return dns.name.from_text(body[field])
    except (ValueError, dns.exception.DNSException):
        raise BadRequest(f"{field} must be a domain name") from None
