"""Runs the manual's examples.

A page's `sh` and `python` blocks run in order, in one empty folder. Blocks in other languages,
`bash` among them, are for the reader's own machine. Port 8000 stands for a service that has
learned the synthetic stream, and port 9092 for a broker. Port 8001 is any free one.
"""

import contextlib
import doctest
import os
import re
import subprocess
import sys
import textwrap
import uuid
from pathlib import Path

import httpx
import pytest

from tests.support.kafka_server import free_ports
from tests.support.programs import HTTP, background, eventually, without_settings

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^( *)```(sh|python)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
STREAM_GD = [sys.executable, "-m", "stream_gd"]
EVENTS = 2000


@pytest.fixture(scope="module")
def service(bootstrap):
    name, address = f"manual-{uuid.uuid4().hex}", f"127.0.0.1:{free_ports(1)[0]}"
    source = ["--bootstrap", bootstrap, "--input-topic", f"{name}-samples"]
    environment = without_settings()
    feed = [*STREAM_GD, "feed", *source, "--count", str(EVENTS), "--rate", "1000000"]
    subprocess.run(feed, env=environment, check=True)
    own = ["--name", name, "--output-topic", f"{name}-predictions", "--http", address]
    own += ["--no-baseline"]
    run = [*STREAM_GD, "run", *source, *own, "--target", "y", "--features", "x1,x2,x3"]

    def has_learned():
        with contextlib.suppress(httpx.TransportError):
            document = HTTP.get(f"http://{address}/weights").json()
            return document.get("samples_seen") == EVENTS

    with background(run, env=environment):
        eventually(has_learned)
        yield address


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace, (spare_port,) = {"__name__": "example"}, free_ports(1)
    for _, language, indented in BLOCK.findall(page.read_text()):
        code = textwrap.dedent(indented)
        if language == "sh":
            for port, fixture in (8000, "service"), (9092, "bootstrap"):
                if (address := re.compile(rf"(localhost|127\.0\.0\.1):{port}")).search(code):
                    code = address.sub(request.getfixturevalue(fixture), code)
            code = code.replace(":8001", f":{spare_port}")
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True, timeout=300)
        elif ">>>" in code:
            examples = doctest.DocTestParser().get_doctest(code, namespace, page.name, None, 0)
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
            assert runner.run(examples, clear_globs=False).failed == 0
            namespace = examples.globs
        else:
            exec(compile(code, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
