"""`stream-gd replay`, as a whole process."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.markdown import table
from benchmarks.peers.environment import ROOT, peer_command
from benchmarks.scenarios import LABEL_DELAY, OPTIONS, flags, frame


def timed(command: list[str], runs: int = 3) -> tuple[float, float]:
    """The best wall time in seconds, and the peak memory in MB."""
    best, peak = float("inf"), 0
    for _ in range(runs):
        started = time.perf_counter()
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, cwd=ROOT)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
        if process.returncode:
            raise RuntimeError(f"{command} failed")
        best = min(best, time.perf_counter() - started)
    return best, peak / 1e6


def replay(path: Path, *arguments: str) -> list[str]:
    return [sys.executable, "-m", "stream_gd", "replay", str(path), "--json", *arguments]


def run() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder, "events.csv"), []
        for count in (1000, 1_000_000, 10_000_000):
            frame(count).write_csv(path)
            seconds, memory = timed(replay(path, *flags(), "--no-baseline"))
            row: list[object] = [count, seconds, memory, "", "", ""]
            if count <= 1_000_000:
                peer, _ = timed(peer_command("csv_loop", path, python=sys.executable), runs=2)
                row[3:] = [peer, peer / seconds, timed(replay(path, *flags()), runs=2)[0]]
            rows.append(row)
        yield table(
            "A CSV of 10 features, whole process",
            ["Rows", "`replay`, s", "Peak MB", "pandas and River, s", "Ratio", "With baseline, s"],
            rows,
        )

        rows = []
        for title, options in OPTIONS.items():
            delay = [f"--label-delay={LABEL_DELAY}"] if title == "late labels" else []
            options = {} if delay else options
            rows.append([title])
            for count in (1000, 200_000, 2_000_000):
                frame(count, options).write_csv(path)
                command = replay(path, *flags(**options), *delay, "--no-baseline")
                rows[-1].append(timed(command, runs=1)[0])
        yield table(
            "`replay` by option, seconds", ["Option", "1,000 rows", "200,000", "2 million"], rows
        )
