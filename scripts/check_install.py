"""Check that a wheel built from a git URL, as pip builds it to install one, works elsewhere.

It goes into an empty environment, so a dependency that is not declared shows too.
"""

import json
import os
import re
import subprocess
import tempfile
import venv
from pathlib import Path

from environment import ROOT


def output_of(*command, cwd):
    print("+", *command, flush=True)
    return subprocess.run(
        command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True, timeout=600
    ).stdout


def check_commands(folder):
    program = folder / "venv/bin/stream-gd"
    rows = "".join(f"{x % 7},{1 + 2 * (x % 7)}\n" for x in range(100))
    (folder / "line.csv").write_text("x,y\n" + rows)
    replay = ["replay", "line.csv", "--target=y", "--features=x", "--json", "--report=line.html"]
    result = json.loads(output_of(program, *replay, cwd=folder))
    assert abs(result["models"]["default"]["weights"]["x"] - 2) < 1e-6, result
    assert result["baseline"]["scored"] > 0, result
    assert "uPlot" in (folder / "line.html").read_text("utf-8")
    shown = output_of(program, "demo", "--duration=4", "--http=127.0.0.1:0", cwd=folder)
    assert re.search(r"x1\D+\d", shown), shown


def main():
    os.environ["NUMBA_DISABLE_JIT"] = "1"  # this is about packaging; the tests compile the kernels
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        venv.create(folder / "venv", with_pip=True, symlinks=True)
        pip = [folder / "venv/bin/pip", "--quiet", "--disable-pip-version-check"]
        output_of(*pip, "wheel", "--no-deps", f"git+{ROOT.as_uri()}", cwd=folder)
        (wheel,) = folder.glob("*.whl")
        pins = ROOT / "constraints.txt"
        output_of(*pip, "install", "--no-compile", "-c", pins, wheel, cwd=folder)
        check_commands(folder)
    print("The wheel works.")


if __name__ == "__main__":
    main()
