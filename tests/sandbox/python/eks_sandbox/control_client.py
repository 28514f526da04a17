"""How the commands other than `up` reach the sandbox that runs in a folder."""

import json
import re
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any


class NoSandbox(Exception):
    pass


def get(folder: Path, route: str) -> Any:
    """None if the sandbox has no such route."""
    try:
        endpoint = re.search(r"(?m)^AWS_ENDPOINT_URL=http://(.+)", (folder / "env").read_text())
        if not endpoint:
            raise ValueError("its file env is not a sandbox's")
        connection = HTTPConnection(endpoint[1], timeout=60)
        connection.request("GET", f"/_sandbox/{route}")
        reply = connection.getresponse()
        if reply.status not in (200, 404):
            raise HTTPException(reply.read().decode())
        return json.load(reply) if reply.status == 200 else None
    except (OSError, HTTPException, ValueError) as error:
        raise NoSandbox(
            f"no sandbox answers for {folder} ({error}). "
            f"Run this while `eks-sandbox up --dir {folder}` is running."
        ) from None
