"""`eks-sandbox up`."""

import fcntl
import gc
import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from .authorization import grants
from .call import AwsError
from .containers.internet import Internet
from .gateway.aws import Gateway
from .gateway.control import PREFIX, Control
from .gateway.server import Server
from .models import regions
from .options import CURE, DEPLOYMENT, Options
from .registry import SERVICES
from .service import BadRequest, Service
from .sts import Sts, key_settings
from .world import Cloud, World

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager")
TICK = 0.1
BOUNDARY = "EKS_BROKER_PERMISSIONS_BOUNDARY"


def up(options: Options) -> int:
    cloud = Cloud(options)
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        return _refuse(f"{', '.join(missing)} not found. {CURE}")
    if reason := _why_not(cloud):
        return _refuse(reason)
    try:
        options.dir.mkdir(parents=True, exist_ok=True)
        lock = (options.dir / "lock").open("w")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return _refuse(f"another sandbox is running in {options.dir}. Choose another --dir.")
    except OSError as error:
        return _refuse(f"cannot use {options.dir}: {error.strerror}. Choose another --dir.")
    with lock:
        try:
            _run(cloud, None if options.empty else grants.find_broker())
        except grants.NoPolicies as error:
            return _refuse(str(error))
    return 0


def _why_not(cloud: Cloud) -> str | None:
    if len(cloud.further) < len(cloud.home.options.accounts):
        return "each --account needs a name of its own."
    for region in (each for world in cloud.worlds for each in world.options.regions):
        if region not in regions("aws") | regions("aws-us-gov"):
            return f"{region} is not a commercial or GovCloud region of AWS."
        if region not in regions(cloud.home.partition):
            return (
                f"{region} is not in the partition of {cloud.home.region}, and roles cannot cross."
            )
    return None


def _refuse(reason: str) -> int:
    print(f"eks-sandbox: {reason}", file=sys.stderr)
    return 2


def _run(cloud: Cloud, broker: str | None) -> None:
    folder = cloud.home.options.dir
    env_file = folder / "env"
    for file in (env_file, *map(_admin_file, cloud.worlds)):
        file.unlink(missing_ok=True)
    stopping = threading.Event()
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # On a thread, because the handler may interrupt `stopping.wait` while it holds its lock.
        signal.signal(each, lambda *_: threading.Thread(target=stopping.set).start())

    server = Server()
    cloud.endpoint = server.url
    with ExitStack() as cleanup:
        with cloud.lock:
            _start(cloud, cleanup)
            gateway = Gateway(cloud)
            control = Control(gateway)
            env = _env(cloud.home)
        server.respond = lambda r: (control if r.path.startswith(PREFIX) else gateway).handle(r)
        threading.Thread(target=server.serve_forever, args=(3600,), daemon=True).start()
        gc.freeze()  # Spares the collector from walking the API models again and again.

        if cloud.further:
            env["EKS_BROKER_ACCOUNTS"] = str(folder / "accounts.yml")
            _write(folder / "accounts.yml", _accounts(cloud), cleanup)
        admins = {
            world: env | key_settings(world.service(Sts).administrator) for world in cloud.worlds
        }
        if broker:
            for world, settings in admins.items():
                _grant(control, world, grants.printed_by(broker, world.name, settings))
            gateway.log.clear()
        # `env` is last, since its being there says that all is ready.
        files = {_admin_file(world): each for world, each in admins.items()} | {env_file: env}
        for file, settings in files.items():
            _write(file, [f"{name}={value}" for name, value in settings.items()], cleanup)
        print(f"eks-sandbox: ready at {server.url}; its settings are in {env_file}", flush=True)
        while not stopping.wait(TICK):
            for world in cloud.worlds:
                world.tick()


def _start(cloud: Cloud, cleanup: ExitStack) -> None:
    for world in cloud.worlds:
        kinds: list[type[Service]] = [*SERVICES, Internet] if world.options.containers else SERVICES
        for kind in kinds:
            world.add(cloud.home.service(kind) if kind.shared and world.name else kind(world))
    for world in cloud.worlds:
        for service in world.services.values():
            if service.world is world:
                cleanup.callback(service.stop)
                service.start()


def _write(file: Path, lines: Iterable[str], cleanup: ExitStack) -> None:
    draft = file.with_suffix(".new")
    draft.write_text("".join(f"{line}\n" for line in lines))
    draft.rename(file)
    cleanup.callback(file.unlink, missing_ok=True)


def _admin_file(world: World) -> Path:
    return world.options.dir / (f"admin-{world.name}.env" if world.name else "admin.env")


def _boundary(world: World) -> str:
    return world.arn("iam", "", f"policy/{DEPLOYMENT}-boundary")


def _accounts(cloud: Cloud) -> Iterator[str]:
    yield "accounts:"
    for name, world in cloud.further.items():
        sts = world.service(Sts)
        yield f"  {name}:"
        yield f"    role: {sts.broker_role}"
        yield f"    external_id: {sts.external_id}"
        yield f"    regions: [{', '.join(world.options.regions)}]"
        yield f"    permissions_boundary: {_boundary(world)}"


def _grant(control: Control, world: World, documents: object) -> None:
    try:
        with world.lock:
            control.accounts[world.name].policies(
                {"documents": documents, "boundary": _boundary(world)}
            )
    except (AwsError, BadRequest) as error:
        where = f" in the account {world.name}" if world.name else ""
        raise grants.NoPolicies(f"IAM refuses the broker's policies{where}: {error}") from None


def _stand_in_charts(options: Options) -> Path:
    """A copy, which its user may edit or break."""
    copy = options.dir / "stand-in-charts"
    return shutil.copytree(Path(__file__).with_name("charts"), copy, dirs_exist_ok=True)


def _env(world: World) -> dict[str, str]:
    env = {
        "AWS_ENDPOINT_URL": world.cloud.endpoint,
        "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false",
        "AWS_USE_FIPS_ENDPOINT": "false",
        "AWS_USE_DUALSTACK_ENDPOINT": "false",
        "AWS_REGION": world.region,
        "AWS_DEFAULT_REGION": world.region,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ZONE": world.options.zone,
        "EKS_BROKER_DEPLOYMENT": DEPLOYMENT,
        "EKS_BROKER_EGRESS_CIDRS": f"{world.settings.caller_address}/32",
        "EKS_BROKER_CHARTS_DIR": str(world.options.charts or _stand_in_charts(world.options)),
    }
    if not world.options.empty:
        env[BOUNDARY] = _boundary(world)
    speed = world.clock.speed
    if speed > 1:
        env |= {
            "EKS_BROKER_POLL_INTERVAL": f"{max(200, round(5000 / speed))}ms",
            "EKS_BROKER_SETTLE_TIME": f"{max(1, round(60 / speed))}s",
            "EKS_BROKER_DELEGATION_TTL": f"{max(1, round(60 / speed))}s",
            "EKS_BROKER_KEY_ROLL_WAIT": f"{max(1, round(7200 / speed))}s",
            "EKS_BROKER_ROUTE53_RATE": str(int(4 * speed)),
        }
    for service in world.services.values():
        env |= service.env()
    return env
