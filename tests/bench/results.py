"""What a trial yields, the file that keeps it (a line of JSON for each trial), and the choice of the best tuning."""

import dataclasses
import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Iterable, TypeVar

PHASES = ("first load", "changes")
OURS = "cdcjoin"
NAMES = {OURS: "cdcjoin", "flink-rocksdb": "Flink, RocksDB", "flink-heap": "Flink, heap", "streams": "Kafka Streams",
         "pathway": "Pathway", "copy": "Plain copy (no join)"}
K = TypeVar("K")


@dataclass
class Measurement:
    events: int
    seconds: float
    cpu_seconds: float
    private_bytes: int  # The peak of anonymous memory. Mapped files and the page cache can be reclaimed.
    state_bytes: int

    @property
    def rate(self) -> float:
        return self.events / self.seconds


@dataclass(frozen=True)
class Setting:
    """Trials can be compared if they have the same one."""
    workload: str
    scale: float
    memory_mib: int | None

    def conditions(self) -> str:
        return f"scale {self.scale:g}" + (f", within {self.memory_mib:,} MiB" if self.memory_mib else "")


@dataclass
class Result:
    setting: Setting
    engine: str
    tuning: str
    phases: dict[str, Measurement] = field(default_factory=dict)  # Those that ended with the right output.
    failure: str = ""  # Why the next phase did not, in a few words.

    def append_to(self, file: Path) -> None:
        with file.open("a") as lines:
            print(json.dumps(dataclasses.asdict(self)), file=lines)


def read_results(files: Iterable[Path]) -> list[Result]:
    records = [json.loads(line) for file in files for line in file.read_text().splitlines() if line.strip()]
    return [Result(**{**record, "setting": Setting(**record["setting"]),
                      "phases": {name: Measurement(**figures) for name, figures in record["phases"].items()}})
            for record in records]


def group(results: Iterable[Result], key: Callable[[Result], K]) -> dict[K, list[Result]]:
    groups: dict[K, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups


@dataclass
class Best:
    """An engine's runs of one phase, at its best tuning."""
    tuning: str
    runs: list[Measurement]
    failures: list[str]

    def median(self, figure: str = "rate") -> float:
        return float(statistics.median(getattr(run, figure) for run in self.runs))

    def range(self) -> tuple[float, float]:
        return min(run.rate for run in self.runs), max(run.rate for run in self.runs)


def best(results: Iterable[Result], phase: str) -> Best:
    """The fastest of the tunings that were repeated most, from one engine's results in one setting."""
    candidates = [Best(tuning, [trial.phases[phase] for trial in trials if phase in trial.phases],
                       [trial.failure for trial in trials if phase not in trial.phases])
                  for tuning, trials in group(results, lambda result: result.tuning).items()]
    return max(candidates, key=lambda tuning: (len(tuning.runs), tuning.median() if tuning.runs else 0))


Comparison = dict[str, dict[str, Best]]  # By engine, then phase.


def compare(results: Iterable[Result]) -> dict[Setting, Comparison]:
    ranked = {}
    for setting, trials in group(results, lambda result: result.setting).items():
        engines = group(trials, lambda result: result.engine)
        ranked[setting] = {engine: {phase: best(engines[engine], phase) for phase in PHASES}
                           for engine in NAMES if engine in engines}
    return ranked
