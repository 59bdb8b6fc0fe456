import argparse
import os
import platform
from importlib import import_module

SUITES = (
    "learner",
    "replay",
    "service",
    "options",
    "latency",
    "endurance",
    "accuracy",
    "forecasts",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Prints Markdown tables.")
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
chosen = parser.parse_args().suites or SUITES
if unknown := set(chosen) - set(SUITES):
    parser.error(f"there is no suite {min(unknown)!r}")

print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for suite in chosen:
    for table in import_module(f"benchmarks.suites.{suite}").run():
        print(f"\n{table}", flush=True)
