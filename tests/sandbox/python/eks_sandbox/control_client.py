"""How the commands other than `up` reach the sandbox that runs in a folder."""

import json
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any


class NoSandbox(Exception):
    pass


def get(folder: Path, route: str) -> Any:
    """None if the sandbox has no such route."""
    try:
        env = dict(line.split("=", 1) for line in (folder / "env").read_text().splitlines())
        connection = HTTPConnection(env["AWS_ENDPOINT_URL"].removeprefix("http://"), timeout=60)
        connection.request("GET", f"/_sandbox/{route}")
        reply = connection.getresponse()
        if reply.status not in (200, 404):
            raise HTTPException(reply.read().decode())
        return json.load(reply) if reply.status == 200 else None
    except (OSError, HTTPException, KeyError, ValueError) as error:
        raise NoSandbox(
            f"no sandbox answers for {folder} ({error}). "
            f"Run this while `eks-sandbox up --dir {folder}` is running."
        ) from None
