"""STS, and the keys of every principal."""

import base64
import json
import math
import secrets

from .authorization import trust
from .call import AwsError, Call, Credentials, Principal, Shape
from .oidc import web_identity
from .options import DEPLOYMENT
from .service import Service

_DEFAULT_DURATION = 3600
_LONGEST_CHAINED = 3600


class Sts(Service):
    name = "sts"

    def start(self) -> None:
        world = self.world
        if world.name:
            self.external_id = f"{DEPLOYMENT}-{world.name}"
            broker = world.cloud.home.service(Sts).broker_role
            condition = {"StringEquals": {"sts:ExternalId": self.external_id}}
            role = self._new_role("eks-broker", "/", broker, Condition=condition)
        else:
            # The role has a path because STS leaves it out of the session's ARN, and a broker
            # that builds the role's ARN from that one gets it wrong.
            role = self._new_role("eks-broker-operator", "/platform/", world.admin.arn)
            self._broker_keys = self._session(role, "sandbox")
        self.broker_role: str = role["Arn"]
        """The role as which the broker acts in this account."""
        self.administrator = self.new_role("sandbox-administrator", "/")

    def env(self) -> dict[str, str]:
        """Covers each place where an SDK looks first, so that the user's own keys never count."""
        config = self.world.options.dir / "aws-config"
        config.write_text(f"[default]\nregion = {self.world.region}\n")
        return key_settings(self._broker_keys) | {
            "AWS_SECURITY_TOKEN": "",
            "AWS_PROFILE": "default",
            "AWS_DEFAULT_PROFILE": "default",
            "AWS_CONFIG_FILE": str(config),
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        }

    def new_role(self, name: str, path: str) -> Credentials:
        """An administrator, like a new user."""
        keys = self._session(self._new_role(name, path, self.world.admin.arn), "sandbox")
        self._make_administrator("Role", name)
        return keys

    def _make_administrator(self, kind: str, name: str) -> None:
        arn = f"arn:{self.world.partition}:iam::aws:policy/AdministratorAccess"
        self.world.call("iam", f"Attach{kind}Policy", PolicyArn=arn, **{f"{kind}Name": name})

    def _new_role(self, name: str, path: str, trusted: str, **more: Shape) -> Shape:
        allow = {"Effect": "Allow", "Action": "sts:AssumeRole"}
        statement = allow | {"Principal": {"AWS": trusted}} | more
        document = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        role: Shape = self.world.call(
            "iam", "CreateRole", RoleName=name, Path=path, AssumeRolePolicyDocument=document
        )["Role"]
        return role

    def new_user(self, name: str, path: str) -> Credentials:
        user = self.world.call("iam", "CreateUser", UserName=name, Path=path)["User"]
        self._make_administrator("User", name)
        principal = Principal(user["Arn"], user["Arn"], user["UserId"], user["UserId"])
        return self._issue("AKIA", None, principal)

    def get_caller_identity(self, call: Call) -> Shape:
        caller = call.caller
        return {"Account": self.world.account, "Arn": caller.arn, "UserId": caller.user_id}

    def assume_role(self, call: Call) -> Shape:
        """Runs in the caller's account, whose IAM has already had its say."""
        world = self.world
        world.only(
            "sts:AssumeRole", call.params, "RoleArn RoleSessionName ExternalId DurationSeconds"
        )
        owner, role = trust.trusting_role(world, call)
        chained = ":assumed-role/" in call.caller.arn
        if chained and call.params.get("DurationSeconds", 0) > _LONGEST_CHAINED:
            raise AwsError(
                "ValidationError",
                "The requested DurationSeconds exceeds the 1 hour session limit "
                "for roles assumed by role chaining.",
                400,
            )
        return owner.service(Sts)._assumed(call, role, world.settings.session_seconds or math.inf)

    def assume_role_with_web_identity(self, call: Call) -> Shape:
        params = call.params
        known = "RoleArn RoleSessionName WebIdentityToken DurationSeconds"
        self.world.only("sts:AssumeRoleWithWebIdentity", params, known)
        # Optional only for a token that names the session, which a cluster's never does.
        if "RoleSessionName" not in params:
            raise AwsError("ValidationError", "RoleSessionName is required.", 400)
        who = web_identity.verified(self.world, call)
        role = web_identity.trusting_role(self.world, call, who)
        return self._assumed(call, role) | {
            "SubjectFromWebIdentityToken": who.subject,
            "Provider": who.provider_arn,
            "Audience": who.audience,
        }

    def _assumed(self, call: Call, role: Shape, cap: float = math.inf) -> Shape:
        lasts = call.params.get("DurationSeconds", _DEFAULT_DURATION)
        if lasts > (role.get("MaxSessionDuration") or _DEFAULT_DURATION):
            message = (
                "The requested DurationSeconds exceeds the MaxSessionDuration set for this role."
            )
            raise AwsError("ValidationError", message, 400)
        # In whole seconds, as the reply gives it.
        expires = math.ceil(self.world.clock.now()) + min(lasts, cap)
        keys = self._session(role, call.params["RoleSessionName"], expires)
        return {
            "Credentials": {
                "AccessKeyId": keys.access_key_id,
                "SecretAccessKey": keys.secret_access_key,
                "SessionToken": keys.session_token,
                "Expiration": expires,
            },
            "AssumedRoleUser": {"AssumedRoleId": keys.principal.user_id, "Arn": keys.principal.arn},
        }

    def _session(self, role: Shape, session: str, expires: float = math.inf) -> Credentials:
        arn = self.world.arn("sts", "", f"assumed-role/{role['RoleName']}/{session}")
        principal = Principal(arn, role["Arn"], role["RoleId"], f"{role['RoleId']}:{session}")
        # Real tokens hold these three characters, which a presigned URL must escape.
        return self._issue("ASIA", f"sandbox/{secrets.token_hex(24)}+=", principal, expires)

    def _issue(
        self, prefix: str, token: str | None, principal: Principal, expires: float = math.inf
    ) -> Credentials:
        key_id = f"{prefix}SANDBOX{base64.b32encode(secrets.token_bytes(10)).decode()[:9]}"
        keys = Credentials(key_id, secrets.token_hex(20), token, principal, expires)
        self.world.cloud.credentials[key_id] = keys
        return keys


def key_settings(keys: Credentials) -> dict[str, str]:
    return {
        "AWS_ACCESS_KEY_ID": keys.access_key_id,
        "AWS_SECRET_ACCESS_KEY": keys.secret_access_key,
        "AWS_SESSION_TOKEN": keys.session_token or "",
    }
