"""Time `true` in a session against the barest bubblewrap, and watch memory and descriptors over many commands."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from sbxc import Sandbox

POLICY = """policy "bench" {
  capabilities = ["full_file", "spawn_process"]
  paths { write = ["./"] }
  quota { timeout = "2h" }
}
"""
# The least that a user would run: all namespaces, /usr, /etc, /proc, /dev, /tmp and the workspace.
BUBBLEWRAP = [
    *("bwrap", "--unshare-all", "--unshare-user", "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc"),
    *("--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64"),
    *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
]


def milliseconds(action: Callable[[], int]) -> float:
    start = time.perf_counter()
    if status := action():
        raise SystemExit(f"a command exited with status {status}")
    return (time.perf_counter() - start) * 1000


def footprint(pid: int) -> str:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return f"{int(status['RssAnon'].split()[0]) / 1024:5.1f} MiB, {len(os.listdir(f'/proc/{pid}/fd'))} descriptors"


def children(pid: int) -> list[int]:
    return [int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=500)
    parser.add_argument("--commands", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        base = Path(name)
        (base / "workspace").mkdir()
        (base / "bench.sbx").write_text(POLICY)
        with Sandbox(base / "bench.sbx", workspace=base / "workspace", audit=base / "audit.jsonl") as box:

            def true() -> int:
                return box.exec(["true"]).exit

            def bare() -> int:
                return subprocess.call([*BUBBLEWRAP, "--bind", base / "workspace", "/workspace", "/usr/bin/true"])

            rounds = [(milliseconds(true), milliseconds(bare)) for _ in range(options.rounds)]
            ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
            print(f"true: {ours:.2f} ms in a session, {theirs:.2f} ms under bubblewrap, ratio {ours / theirs:.2f}")
            for count in range(1, options.commands + 1):
                milliseconds(true)
                if count % max(options.commands // 10, 1) == 0:
                    init = "; ".join(footprint(child) for child in children(box.pid))
                    print(f"{count:7} commands: supervisor {footprint(box.pid)}; init {init}", flush=True)


if __name__ == "__main__":
    main()
