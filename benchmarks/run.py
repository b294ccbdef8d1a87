"""Times Tsuba beside its peers. A ratio is the peer's time over Tsuba's, so more is better."""

from __future__ import annotations

import argparse
import importlib
import json
import sys
import traceback
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
if str(HERE.parent) not in sys.path:
    sys.path.insert(0, str(HERE.parent))

from benchmarks.harness import Benchmark, Unavailable  # noqa: E402

ROW = "{:<20} {:>11} {:>11} {:>9} {:>7} {:<6}  {}"


def find_suites() -> dict[str, list[Benchmark]]:
    suites = {}
    for path in sorted((HERE / "suites").glob("[!_]*.py")):
        try:
            module = importlib.import_module(f"benchmarks.suites.{path.stem}")
        except (ImportError, Unavailable) as error:
            print(f"The suite {path.stem} is skipped: {error}", file=sys.stderr)
            continue
        held = [item for value in vars(module).values() for item in (value if isinstance(value, list) else [value])]
        suites[path.stem] = [item for item in held if isinstance(item, Benchmark)]
    return suites


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.4g} {unit}"


def measure(suite: str, benchmark: Benchmark) -> dict[str, Any]:
    found = benchmark.measure()
    ratio = found.peer_seconds / found.seconds
    target = benchmark.target
    verdict = "" if target is None else "met" if ratio >= target else "MISSED"
    shown = {key: value for key, value in found.details.items() if key != "shapes"}
    details = ", ".join(
        f"{key} {value:.4g}" if isinstance(value, float) else f"{key} {value}" for key, value in shown.items()
    )
    times = duration(found.seconds), duration(found.peer_seconds)
    peer = f"{benchmark.peer} ({details})" if details else benchmark.peer
    print(ROW.format(benchmark.name, *times, f"{ratio:.3f}", f"{target:.4g}" if target else "", verdict, peer))
    return {
        **found.details,
        "name": benchmark.name,
        "suite": suite,
        "peer": benchmark.peer,
        "ratio": ratio,
        "target": target,
        "seconds": found.seconds,
        "peer_seconds": found.peer_seconds,
    }


def run(chosen: list[tuple[str, Benchmark]], output: Path | None) -> int:
    """Gives 1 if a benchmark failed or its result was wrong. A missed target is shown, and is no failure."""
    results: list[dict[str, Any]] = []
    status = 0
    print(ROW.format("Name", "Tsuba", "Peer", "Ratio", "Target", "", "Against"), flush=True)
    for suite, benchmark in chosen:
        try:
            results.append(measure(suite, benchmark))
        except Unavailable as reason:
            print(f"{benchmark.name:<20} skipped: {reason}")
        except Exception as error:
            traceback.print_exc()
            print(f"{benchmark.name:<20} FAILED: {error}")
            status = 1
        sys.stdout.flush()
        if output:  # After each one, so that an interrupted run keeps what it measured.
            output.write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
    return status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SUITE", help="suites or single benchmarks; all by default")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results here too")
    parser.add_argument("--list", action="store_true", help="name the suites and their benchmarks")
    options = parser.parse_args()
    suites = find_suites()
    listing = "\n".join(f"{suite}: {' '.join(found.name for found in held)}" for suite, held in suites.items())
    if options.list:
        print(listing)
        return 0
    every = [(suite, found) for suite, held in suites.items() for found in held]
    if unknown := set(options.names) - {*suites, *(found.name for _, found in every)}:
        parser.error(f"no suite or benchmark is named {', '.join(sorted(unknown))}. There are:\n{listing}")
    if options.json:
        options.json.parent.mkdir(parents=True, exist_ok=True)
    wanted = set(options.names or suites)
    return run([(suite, found) for suite, found in every if {suite, found.name} & wanted], options.json)


if __name__ == "__main__":
    sys.exit(main())
