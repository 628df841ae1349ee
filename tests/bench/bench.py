"""Compares cdcjoin with its peers, from Kafka and exactly once, and checks every engine's output.

The first run tries each tuning of an engine. Later runs repeat those that won a phase, and the best is reported.
"""

import argparse
import dataclasses
import json
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import uuid
from collections import defaultdict
from pathlib import Path

from engines import CORES, ENGINES, PROGRAMS, Trial
from servers import Kafka
from timing import PHASES, Measurement, TooSlow, run_trial
from workloads import WORKLOADS, Stream

Runs = dict[str, list[dict[str, Measurement]]]  # By tuning, then run, then phase.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--tunings", nargs="+", default=[], metavar="NAME",
                        help="try only these, for the engines that have one of them")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows and the changes")
    parser.add_argument("--partitions", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save every measurement here")
    parser.add_argument("--files", type=Path, metavar="DIR",
                        help="time nothing: write each workload's records and a job that reads them to DIR/WORKLOAD")
    return parser.parse_args()


def write_files(name: str, args: argparse.Namespace) -> None:
    workload = WORKLOADS[name]
    if isinstance(workload, Stream) or workload.avro or workload.compression != "none":
        print(f"{name}: left out, since it exists only on Kafka", file=sys.stderr)
        return
    folder = args.files.resolve() / name
    folder.mkdir(parents=True, exist_ok=True)
    for table in workload.tables:
        (folder / f"{table.name}.json").unlink(missing_ok=True)
    for changes in (False, True):
        subprocess.run([PROGRAMS / "generate", "-d", folder, "-s", str(args.seed),
                        *workload.generator_arguments(args.scale, changes)], check=True, stdout=subprocess.DEVNULL)
    job = workload.job({}, lambda table: {"connector": "filesystem", "path": folder / f"{table}.json"},
                       {"connector": "blackhole"})
    (folder / "job.sql").write_text(job)
    print(folder / "job.sql")


def median_rate(runs: Runs, tuning: str, phase: str) -> float:
    return statistics.median(run[phase].rate for run in runs[tuning])


def best_tuning(runs: Runs, phase: str) -> str:
    """The fastest of the tunings that were repeated most."""
    return max(runs, key=lambda tuning: (len(runs[tuning]), median_rate(runs, tuning, phase)))


def patience_seconds(runs: Runs) -> float:
    """A tuning is dropped once one phase has taken it twice as long as both took another."""
    return 2 * min((sum(m.seconds for m in taken[0].values()) for taken in runs.values()), default=math.inf)


def compare(kafka: Kafka, scratch: str, name: str, args: argparse.Namespace, failures: list[str]) -> dict[str, Runs]:
    """Engines take turns within a run, so that a slow spell of the machine does not fall on one of them."""
    workload = WORKLOADS[name]
    results: dict[str, Runs] = defaultdict(dict)
    for run in range(args.runs):
        for engine in args.engines:
            tunings = ENGINES[engine].tunings(workload)
            if run == 0:
                chosen = [tuning for tuning in tunings if tuning in args.tunings] or list(tunings)
            else:
                chosen = sorted({best_tuning(results[engine], phase) for phase in PHASES if results[engine]})
            for tuning in chosen:
                label = f"{name}, {engine} ({tuning}), run {run + 1}"
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    trial = Trial(workload, kafka.brokers, f"t{uuid.uuid4().hex[:8]}_", Path(folder), tunings[tuning],
                                  patience_seconds(results[engine]) if run == 0 else math.inf)
                    try:
                        phases = run_trial(kafka, trial, ENGINES[engine], args.scale, args.seed, args.partitions)
                    except TooSlow:
                        print(f"{label}: dropped, since another tuning is much faster", file=sys.stderr)
                        continue
                    except (RuntimeError, TimeoutError, subprocess.CalledProcessError) as failure:
                        print(f"{label}: FAILED: {failure}", file=sys.stderr)
                        failures.append(label)
                        continue
                results[engine].setdefault(tuning, []).append(phases)
                print(f"{label}:", ", ".join(f"{phase} {phases[phase].rate:,.0f}/s in {phases[phase].seconds:.1f} s"
                                             for phase in PHASES), file=sys.stderr)
    return {engine: runs for engine, runs in results.items() if runs}


def print_table(name: str, results: dict[str, Runs], args: argparse.Namespace) -> None:
    print(f"\n## {name}: scale {args.scale:g}, {args.partitions} partitions, {CORES} cores, median of {args.runs}\n")
    print("| Phase | Engine | Tuning | Events/s | Range | cdcjoin is | CPU s | Private MiB | State MiB |")
    print("|---|---|---|--:|--:|--:|--:|--:|--:|")
    for phase in PHASES:
        rates = {engine: median_rate(runs, best_tuning(runs, phase), phase) for engine, runs in results.items()}
        for engine, runs in results.items():
            tuning = best_tuning(runs, phase)
            taken = [run[phase] for run in runs[tuning]]
            ratio = f"{rates['cdcjoin'] / rates[engine]:.2f}x" if "cdcjoin" in rates else ""
            print(f"| {phase} | {engine} | {tuning} | {rates[engine]:,.0f} "
                  f"| {min(m.rate for m in taken):,.0f} to {max(m.rate for m in taken):,.0f} | {ratio} "
                  f"| {statistics.median(m.cpu_seconds for m in taken):.1f} "
                  f"| {statistics.median(m.private_bytes for m in taken) / 2**20:,.0f} "
                  f"| {statistics.median(m.state_bytes for m in taken) / 2**20:,.0f} |", flush=True)


def main() -> None:
    args = parse_arguments()
    if args.files:
        for name in args.workloads:
            write_files(name, args)
        return

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinds, which stops the broker and the engine.
    os.environ.setdefault("KAFKA_JVM_OPTIONS", "-Xms1g -Xmx1g -XX:+UseParallelGC")
    failures: list[str] = []
    results = {}
    with tempfile.TemporaryDirectory(prefix="cdcjoin-bench-") as scratch:
        with Kafka(Path(scratch) / "kafka", "log.segment.delete.delay.ms=0", "log.initial.task.delay.ms=0") as kafka:
            # The broker's JIT and its coordinators would otherwise warm up on the first engine's time.
            warm_up = Trial(WORKLOADS["join"], kafka.brokers, "warm_up_", Path(scratch), {})
            run_trial(kafka, warm_up, ENGINES["copy"], min(args.scale, 0.2), args.seed, args.partitions)
            for name in args.workloads:
                results[name] = compare(kafka, scratch, name, args, failures)
                print_table(name, results[name], args)
                if args.json:
                    args.json.write_text(json.dumps(results, default=dataclasses.asdict, indent=1) + "\n")
    if failures:
        sys.exit("Failed: " + "; ".join(failures))


if __name__ == "__main__":
    main()
