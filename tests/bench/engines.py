"""The engines that the benchmark compares: how each is tuned and started, and how its output is read."""

import math
import os
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from servers import CDCJOIN, E2E, Process, free_port, request
from workloads import DOMAINS, OUTPUT, USERS, Options, Stream, Workload

HERE = Path(__file__).resolve().parent
PROGRAMS = CDCJOIN.parent / "bench"
CORES = len(os.sched_getaffinity(0))
POLL_SECONDS = 0.02
COMPRESSION = "properties.compression.type"
JVM_OPTIONS = "-XX:+UseParallelGC -Xms2g"


@dataclass
class Trial:
    """One run of one engine. Its topics, group and transactional ids all start with `prefix`."""
    workload: Workload | Stream
    brokers: str
    prefix: str
    folder: Path
    tuning: Options
    seconds_max: float = math.inf  # For one phase.
    registry_url: str = ""
    inputs: list[str] = field(init=False)
    outputs: list[str] = field(init=False)  # Empty if the output is in `output_folder`.
    output_folder: Path = field(init=False)

    def __post_init__(self) -> None:
        self.inputs = [self.prefix + name for name in self.workload.inputs()]
        self.outputs = [self.prefix + name for name in self.workload.outputs()]
        self.output_folder = self.folder / "output"

    def write_job(self, settings: Options, source_options: Options, sink_options: Options) -> Path:
        """In the value of a sink's option, {topic} stands for its topic."""
        kafka = {"connector": "kafka", "properties.bootstrap.servers": self.brokers}

        def source(name: str) -> Options:
            return {**kafka, "topic": self.prefix + name, "scan.startup.mode": "earliest-offset",
                    "properties.group.id": self.prefix, **source_options}

        def sink(name: str) -> Options:
            options = {**kafka, "topic": "{topic}", **sink_options}
            return {key: str(value).format(topic=self.prefix + name) for key, value in options.items()}

        job = self.folder / f"{self.prefix}job.sql"
        if isinstance(self.workload, Stream):
            job.write_text(self.workload.job(settings, source("events"), sink, str(self.output_folder)))
        else:
            job.write_text(self.workload.job(settings, source, sink(OUTPUT), self.registry_url))
        return job


class Engine(Process):
    """Its clock starts when `start` returns, so a JVM starts up off the clock."""
    replay_mode = "keyed"  # See replay.c.
    offsets_show_progress = True  # Its group's offsets reach the end only when its output is about to.
    commits_on_request = False

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial.folder / "log")
        self.trial = trial
        self.state = trial.folder / "state"

    @classmethod
    def tunings(cls, workload: Workload | Stream) -> dict[str, Options]:
        """The settings worth trying, by name, the likeliest first. Empty if the engine does not take the workload."""
        return {"default": {}}

    def request_commit(self) -> None:
        raise NotImplementedError

    def state_bytes(self) -> int:
        return sum(file.stat().st_blocks * 512 for file in self.state.rglob("*"))


class Cdcjoin(Engine):
    def start(self) -> None:
        trial = self.trial
        self.spawn(CDCJOIN, "run", trial.write_job({}, {}, {}), "--state", self.state, "--http", "127.0.0.1:0")


class Copy(Engine):
    replay_mode = "count"
    offsets_show_progress = False

    @classmethod
    def tunings(cls, workload: Workload | Stream) -> dict[str, Options]:
        return super().tunings(workload) if workload.outputs() else {}

    def start(self) -> None:
        trial = self.trial
        self.spawn(PROGRAMS / "copy", trial.brokers, trial.outputs[0], *trial.inputs)


class Flink(Engine):
    """Flink at its fastest. It checkpoints only once a minute and when its output stops, and it does not reorder its
    changelog for the sink, so that changelog is netted and not replayed by key."""
    replay_mode = "netted"
    commits_on_request = True
    backend: Options = {}
    heap = ""

    @classmethod
    def tunings(cls, workload: Workload | Stream) -> dict[str, Options]:
        parallel = {"parallelism.default": CORES}
        tunings: dict[str, Options] = {
            "mini-batch": {**parallel, "table.exec.mini-batch.enabled": "true", "table.exec.mini-batch.size": 20000,
                           "table.exec.mini-batch.allow-latency": "500 ms"},
            "parallel": parallel,
            "serial": {"parallelism.default": 1},
        }
        if isinstance(workload, Stream):
            del tunings["mini-batch"]  # It only batches access to state.
        elif len(workload.tables) > 2:
            tunings["multi-join"] = {**parallel, "table.optimizer.multi-join.enabled": "true"}
        if workload.outputs():
            likeliest = next(iter(tunings))
            tunings[f"{likeliest}-lz4"] = {**tunings[likeliest], COMPRESSION: "lz4"}  # As cdcjoin writes by default.
        return tunings

    def start(self) -> None:
        trial = self.trial
        self.port = free_port()
        settings = {
            "rest.bind-port": self.port,
            "pipeline.object-reuse": "true",
            "execution.checkpointing.interval": "60 s",
            "execution.checkpointing.dir": (trial.folder / "checkpoints").as_uri(),
            "state.backend.rocksdb.localdir": self.state,
            "table.exec.sink.upsert-materialize": "NONE",
            **self.backend, **trial.tuning}
        source = {"properties.isolation.level": "read_committed", "properties.max.poll.records": 5000}
        sink = {"sink.delivery-guarantee": "exactly-once", "sink.transactional-id-prefix": "{topic}",
                "properties.transaction.timeout.ms": 900000, "properties.batch.size": 262144,
                "properties.linger.ms": 20, COMPRESSION: settings.pop(COMPRESSION, "none")}
        self.spawn(E2E / "flink", "run", trial.write_job(settings, source, sink),
                   FLINK_JVM_OPTIONS=f"{JVM_OPTIONS} {self.heap} -Djava.io.tmpdir={trial.folder}")
        self.wait_until(self.is_running, "Flink to start", POLL_SECONDS)

    def jobs(self) -> list[Any]:
        status, overview = request(self.port, "GET", "/jobs/overview")
        return list(overview["jobs"]) if status == 200 else []

    def is_running(self) -> bool:
        return any(0 < job["tasks"]["running"] == job["tasks"]["total"] for job in self.jobs())

    def request_commit(self) -> None:
        status, reply = request(self.port, "POST", f"/jobs/{self.jobs()[0]['jid']}/checkpoints", {})
        if status != 202:
            raise RuntimeError(f"Flink refused a checkpoint: {reply}")


class FlinkRocksdb(Flink):
    backend = {"state.backend.type": "rocksdb", "execution.checkpointing.incremental": "true",
               "taskmanager.memory.managed.size": "4 gb", "state.backend.rocksdb.use-bloom-filter": "true"}
    heap = "-Xmx2g"

    @classmethod
    def tunings(cls, workload: Workload | Stream) -> dict[str, Options]:
        """A stream keeps no state, so the heap backend stands for both."""
        return {} if isinstance(workload, Stream) else super().tunings(workload)


class FlinkHeap(Flink):
    backend = {"state.backend.type": "hashmap"}
    heap = "-XX:MaxRAMPercentage=60"

    def state_bytes(self) -> int:
        """The size of the latest checkpoint, since that is all it keeps on disk."""
        time.sleep(1)  # The previous one is deleted in the background.
        self.state = self.trial.folder / "checkpoints"
        return super().state_bytes()


class KafkaStreams(Engine):
    replay_mode = "upsert"
    offsets_show_progress = False  # Work remains in its internal topics.

    @classmethod
    def tunings(cls, workload: Workload | Stream) -> dict[str, Options]:
        # StreamsJoin.java knows only these two tables, in bare JSON with numeric keys.
        if (isinstance(workload, Stream) or workload.tables != [DOMAINS, USERS] or workload.envelopes or workload.avro
                or workload.uuids):
            return {}
        return {f"commit-{interval}ms": {"commit.interval.ms": interval} for interval in (1000, 100)}

    def start(self) -> None:
        trial = self.trial
        assert isinstance(trial.workload, Workload)
        settings = {
            "application.id": trial.prefix, "bootstrap.servers": trial.brokers, "state.dir": self.state,
            "processing.guarantee": "exactly_once_v2", "topology.optimization": "all", "num.stream.threads": CORES,
            "statestore.cache.max.bytes": 256 << 20, "producer.batch.size": 262144, "producer.linger.ms": 20,
            "producer.transaction.timeout.ms": 120000, **trial.tuning}
        classpath = subprocess.check_output([E2E / "jars", "streams"], text=True)
        self.spawn("java", *JVM_OPTIONS.split(), "-Xmx4g", f"-Djava.io.tmpdir={trial.folder}", "-cp", classpath,
                   "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", HERE / "StreamsJoin.java",
                   "left" if trial.workload.left else "inner", *trial.inputs, *trial.outputs,
                   *(f"{key}={value}" for key, value in settings.items()))
        self.wait_until(lambda: "state RUNNING" in self.output(), "Kafka Streams to start", POLL_SECONDS)


ENGINES: dict[str, type[Engine]] = {
    "cdcjoin": Cdcjoin,
    "flink-rocksdb": FlinkRocksdb,
    "flink-heap": FlinkHeap,
    "streams": KafkaStreams,
    "copy": Copy,
}
