"""Other programs that tests use, and waiting for them."""

import os
import shutil
import ssl
import subprocess
import time
from contextlib import contextmanager

import httpx
import pytest

NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""Left to itself, httpx loads every root certificate for each client, and so for each `get`."""
HTTP = httpx.Client(timeout=60, trust_env=False, verify=NO_TLS, headers={"Connection": "close"})


def program(*names):
    """The path of the first of these that is installed. With none, skip; under CI, fail."""
    for name in names:
        if path := shutil.which(name):
            return path
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"install {names[0]} to run this test")


def eventually(check, seconds=120):
    """Repeat `check` until it returns something true without failing an assertion."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            assert result, f"{check} is still false after {seconds} s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.1)


@contextmanager
def background(command, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def without_settings():
    return {name: value for name, value in os.environ.items() if not name.startswith("STREAM_GD_")}
