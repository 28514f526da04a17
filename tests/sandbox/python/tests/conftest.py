"""Fixtures: `sandbox` is shared by the whole run; `new_sandbox(*flags)` starts a private one."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

PACKAGE_ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "eks_sandbox"]


def wait_for(condition, timeout=60):
    """The first true value that `condition` gives."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


@contextmanager
def refused(code, words=""):
    """The block must fail with this AWS error."""
    with pytest.raises(ClientError) as caught:
        yield caught
    error = caught.value.response["Error"]
    assert error["Code"] == code, error
    assert words in error["Message"]


class Sandbox:
    account_id = "123456789012"

    def __init__(self, folder, *flags):
        self.dir = folder
        self.process = subprocess.Popen([*COMMAND, "up", "--dir", folder, *flags], cwd=PACKAGE_ROOT)
        wait_for(lambda: (folder / "env").exists() or self.process.poll() is not None)
        self.env = self.read("env")
        self.session = boto3.Session()

    def read(self, name):
        return dict(line.split("=", 1) for line in (self.dir / name).read_text().splitlines())

    def client(self, service, region=None, **overrides):
        """A boto3 client that neither retries nor checks parameters itself."""
        settings = {
            "endpoint_url": self.env["AWS_ENDPOINT_URL"],
            "region_name": region or self.env["AWS_REGION"],
            "aws_access_key_id": self.env["AWS_ACCESS_KEY_ID"],
            "aws_secret_access_key": self.env["AWS_SECRET_ACCESS_KEY"],
            "aws_session_token": self.env["AWS_SESSION_TOKEN"],
            "config": Config(
                retries={"total_max_attempts": 1}, parameter_validation=False, proxies={}
            ),
        }
        return self.session.client(service, **settings | overrides)

    def control(self, method, route, body=None, status=200):
        connection = HTTPConnection(self.env["AWS_ENDPOINT_URL"].removeprefix("http://"))
        connection.request(method, f"/_sandbox/{route}", json.dumps(body or {}))
        reply = connection.getresponse()
        answer = json.load(reply)
        connection.close()
        assert reply.status == status, answer
        return answer

    @contextmanager
    def settings(self, **changes):
        before = self.control("GET", "settings")
        self.control("POST", "settings", changes)
        try:
            yield
        finally:
            self.control("POST", "settings", before)

    def stop(self):
        self.process.terminate()
        self.process.wait()


@pytest.fixture(scope="session", autouse=True)
def _no_real_aws():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", "/dev/null")
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", "/dev/null")
        patch.setenv("EKS_SANDBOX_BROKER", str(Path(__file__).with_name("stand-in-broker")))
        patch.delenv("AWS_PROFILE", raising=False)
        yield


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    """Tests leave things behind in it, so its tightest quotas are raised."""
    shared = Sandbox(tmp_path_factory.mktemp("sandbox"))
    quotas = shared.control("GET", "settings")["quotas"]
    roomy = {name: 200 for name in quotas if name.startswith("ec2.") and quotas[name] == 5}
    shared.control("POST", "settings", {"quotas": roomy})
    yield shared
    bugs = [text for text in shared.control("GET", "violations") if text.startswith("bug")]
    shared.stop()
    assert bugs == []


@pytest.fixture
def new_sandbox(tmp_path_factory):
    started = []

    def start(*flags):
        started.append(Sandbox(tmp_path_factory.mktemp("sandbox"), *flags))
        return started[-1]

    yield start
    for each in started:
        each.stop()
