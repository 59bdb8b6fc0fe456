"""docker-compose.yml without Docker: its own settings and commands, as local processes.

Only addresses and paths are changed. Every host becomes loopback and every port a free one, and
Prometheus is given the workers that it would have found by their DNS name.
"""

import json
import re
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import yaml

from tests.support.kafka import new_server
from tests.support.kafka_server import free_ports
from tests.support.programs import HTTP, background, eventually, program, without_settings

ROOT = Path(__file__).parents[2]
POOLED = {"STREAM_GD_SCALE": "pooled", "STREAM_GD_WINDOW": "1m", "STREAM_GD_INTERVAL": ""}
SCALES = {"single": {}, "pooled": POOLED}


def compose_services(**variables):
    compose = program("docker-compose", "docker")
    command = [compose] if compose.endswith("compose") else [compose, "compose"]
    if subprocess.run([*command, "version"], capture_output=True).returncode:
        program("docker-compose")  # Docker's client is there without its compose plugin.
    environment = without_settings() | variables
    config = subprocess.check_output(
        [*command, "config", "--format=json"], cwd=ROOT, env=environment
    )
    return json.loads(config)["services"]


def localised(text, ports):
    return re.sub(
        r"\b(?:kafka|0\.0\.0\.0|127\.0\.0\.1):(\d+)", lambda at: f"127.0.0.1:{ports[at[1]]}", text
    )


def is_ready(port):
    with suppress(httpx.TransportError):
        return HTTP.get(f"http://127.0.0.1:{port}/readyz").is_success


@pytest.fixture(scope="module")
def services():
    return compose_services()


@pytest.fixture(scope="module")
def kafka_ports(services):
    server = new_server(listeners={"HOST": "PLAINTEXT"})
    ports = dict(zip(("19092", "9092", "9093"), server.ports.values(), strict=True))
    # The image's rule: KAFKA_NODE_ID sets node.id.
    properties = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): localised(value, ports)
        for name, value in services["kafka"]["environment"].items()
    }
    server.properties = properties | {"log.dirs": server.properties["log.dirs"]}
    with server:
        yield ports


@pytest.fixture(scope="module", params=SCALES)
def stack(request, kafka_ports, tmp_path_factory):
    """As after `docker compose up --scale worker=1`."""
    prometheus, folder = program("prometheus"), tmp_path_factory.mktemp("compose")
    services = compose_services(**SCALES[request.param])
    *http_ports, prometheus_port = free_ports(3)
    workers = {
        name: kafka_ports | {"8000": port}
        for name, port in zip(("service", "worker"), http_ports, strict=True)
    }

    config = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())
    config["rule_files"] = [str(ROOT / "deploy/prometheus" / name) for name in config["rule_files"]]
    (job,) = config["scrape_configs"]
    (lookup,) = job.pop("dns_sd_configs")
    targets = [
        f"127.0.0.1:{ports[str(lookup['port'])]}"
        for name, ports in workers.items()
        if lookup["names"] == services[name]["networks"]["default"]["aliases"]
    ]
    job["static_configs"] = [{"targets": targets}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))

    with ExitStack() as running:
        listen = f"--web.listen-address=127.0.0.1:{prometheus_port}"
        files = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        running.enter_context(background([prometheus, listen, *files], cwd=folder))
        for name, ports in {**workers, "feeder": kafka_ports}.items():
            given = services[name].get("environment", {})
            variables = {variable: localised(value, ports) for variable, value in given.items()}
            # A name for each scale, since they share the broker.
            variables["STREAM_GD_NAME"] = request.param
            if request.param == "single":  # by the records' timestamps, for the profile's panels
                variables["STREAM_GD_SEASONS"] = "1d,7d"
            arguments = [localised(argument, ports) for argument in services[name]["command"]]
            command = [sys.executable, "-m", "stream_gd", *arguments]
            running.enter_context(background(command, env=without_settings() | variables))
        for name, ports in workers.items():
            _, _, *arguments = (localised(a, ports) for a in services[name]["healthcheck"]["test"])
            eventually(partial(is_ready, ports["8000"]))  # without a process for each try
            check = [sys.executable, *arguments]
            eventually(lambda c=check: subprocess.run(c, capture_output=True).returncode == 0)
        url = f"http://127.0.0.1:{prometheus_port}/api/v1"
        client = running.enter_context(httpx.Client(base_url=url, timeout=60, trust_env=False))
        yield SimpleNamespace(scale=request.param, prometheus=client, kafka_ports=kafka_ports)
