"""Everyone who signs tokens: the local issuer, under any name, and each cluster."""

from typing import Any

from cryptography.hazmat.primitives.asymmetric import ec

from ..call import Shape
from ..service import BadRequest, Route, Service, check_fields
from ..world import World
from . import jwt
from .discovery import Discovery

_LIFE = 3600


class Issuers(Service):
    name = "oidc"
    shared = True

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.cluster_keys: dict[str, ec.EllipticCurvePublicKey] = {}
        """What EKS publishes under each cluster's issuer URL."""
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._discovery: Discovery | None = None

    def stop(self) -> None:
        if self._discovery:
            self._discovery.close()

    def routes(self) -> dict[str, Route]:
        return {"POST oidc/token": self._token}

    def discovery(self) -> Discovery:
        """Starts on first use, since most runs have no provider."""
        with self.world.lock:
            if not self._discovery:
                web_key = jwt.web_key(self._key.public_key())
                self._discovery = Discovery(self.world.options.dir, web_key)
            return self._discovery

    def id_token(self, issuer: str, audience: object, claims: Shape, expires_in: float) -> str:
        """`claims` win over the standard ones, and one that is None is left out."""
        now = int(self.world.clock.now())
        end = now + int(expires_in)
        standard = {"iss": issuer, "aud": audience, "sub": "user", "iat": min(now, end), "exp": end}
        return jwt.sign(self._key, {k: v for k, v in (standard | claims).items() if v is not None})

    def _token(self, body: Shape) -> Shape:
        fields: dict[str, Any] = {
            "issuer": str,
            "audience": (str, list),
            "claims": dict,
            "expires_in": int,
        }
        body = check_fields(body, fields, required=["issuer", "audience"])
        claims = body.get("claims", {})
        if "_claim_sources" in claims:
            raise BadRequest("claims may not have _claim_sources: an API server would call them")
        life = body.get("expires_in", _LIFE)
        return {"token": self.id_token(body["issuer"], body["audience"], claims, life)}
