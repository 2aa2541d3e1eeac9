"""Remeasure every table and figure of the manual. Keep the machine idle."""

import subprocess
import sys
from time import perf_counter

# Each benchmark, with the parts that write the manual's tables; none means all its parts.
_BENCHMARKS = {
    "scoreboard": [],
    "choosing": [],
    "texts": ["quality"],
    "themes": [],
    "clusters": ["true_size", "chosen_size"],
    "encoder": [],
    "knowledge": [],
    "penalties": [],
    "latent_classes": [],
    "mixed_tables": ["rivals"],
    "gaps": ["quality"],
    "findings": ["coverage", "real"],
    "trends": [],
    "paper": [],
    "stream": [],
    "speed": ["topics", "costs", "growth", "features"],
}

if __name__ == "__main__":
    # A process each, so that none inherits another's memory or caches.
    for name, parts in _BENCHMARKS.items():
        start = perf_counter()
        command = [sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]]
        command += ["--only", *parts] if parts else []
        if status := subprocess.run(command, check=False).returncode:
            sys.exit(status)
        print(f"\n{name} took {(perf_counter() - start) / 60:.1f} minutes.", flush=True)
