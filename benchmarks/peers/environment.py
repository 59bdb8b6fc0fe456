"""Installs the peers on first use, and runs them."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from tests.support.kafka_runners import LOGGING, VERSION, jars

ROOT = Path(__file__).parents[2]
HOME = ROOT / ".venv-peers"


@cache
def peer_python(name: str = "") -> str:
    """A named peer has an environment of its own, or else the one in, say, `CHRONOS_PYTHON`."""
    if name and (given := os.environ.get(f"{name.upper()}_PYTHON")):
        return given
    suffix = f"-{name}" if name else ""
    home = HOME.with_name(HOME.name + suffix)
    python, installed = home / "bin" / "python", home / "requirements.txt"
    wanted = Path(__file__).with_name(f"requirements{suffix}.txt")
    if not installed.exists() or installed.read_text() != wanted.read_text():
        base = sys.executable if sys.version_info >= (3, 12) else "python3.12"
        subprocess.run([os.environ.get("PEER_PYTHON", base), "-m", "venv", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", wanted], check=True)
        shutil.copy(wanted, installed)
    return str(python)


def peer_command(module: str, *arguments: object, python: str | None = None) -> list[str]:
    return [python or peer_python(), "-m", f"benchmarks.peers.{module}", *map(str, arguments)]


def streams_command(*arguments: str) -> list[str]:
    """Kafka Streams brings Jackson with it. A JDK compiles the source as it starts."""
    folder = jars(f"kafka-streams-{VERSION}", f"org.apache.kafka:kafka-streams:{VERSION}", LOGGING)
    source = Path(__file__).with_name("StreamsRegression.java")
    options = ["-Xmx1g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    return ["java", *options, "-cp", f"{folder}/*", str(source), *arguments]
