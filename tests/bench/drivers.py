"""Feeds a trial's input topics, and checks an engine's output against what was fed. Both happen off the clock."""

import json
import random
import subprocess
from contextlib import ExitStack
from typing import Iterator

from confluent_kafka import Producer, TopicPartition

from engines import PROGRAMS, Engine, Trial
from registry import Registry
from servers import TIMEOUT_SECONDS, Kafka
from workloads import CHANGES, PROBES, Stream, Workload


class Driver(ExitStack):
    """`load` and `hold_changes` return the number of events. Held changes all appear at `release_changes`."""

    def __init__(self, kafka: Kafka, trial: Trial, scale: float, seed: int) -> None:
        super().__init__()
        self.kafka, self.trial, self.scale, self.seed = kafka, trial, scale, seed
        self.records = 0  # Fed so far, with tombstones.
        self.digest = 0  # Of the rows that the output must give.

    def load(self) -> int:
        raise NotImplementedError

    def hold_changes(self) -> int:
        raise NotImplementedError

    def release_changes(self) -> None:
        raise NotImplementedError

    def read_output(self, engine: Engine) -> tuple[int, int]:
        """Returns the number of records and their digest."""
        raise NotImplementedError

    def check(self, engine: Engine) -> None:
        records, digest = self.read_output(engine)
        if records != self.records if engine.replay_mode == "count" else digest != self.digest:
            raise RuntimeError(f"its {records} output records do not give the expected rows")


class JoinDriver(Driver):
    """Runs generate.c and replay.c."""

    def __init__(self, kafka: Kafka, trial: Trial, scale: float, seed: int) -> None:
        super().__init__(kafka, trial, scale, seed)
        assert isinstance(trial.workload, Workload)
        self.workload = trial.workload
        if self.workload.avro:
            self.registry = self.enter_context(Registry())
            trial.registry_url = self.registry.url
            for topic, table in zip(trial.inputs, self.workload.tables):
                for part, schema in zip(("key", "value"), table.avro_schemas()):
                    self.registry.register(f"{topic}-{part}", json.dumps(schema))

    def generate(self, changes: bool) -> int:
        command = [str(PROGRAMS / "generate"), "-b", self.trial.brokers, "-p", self.trial.prefix, "-s", str(self.seed),
                   *self.workload.generator_arguments(self.scale, changes)]
        self.generator = self.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert self.generator.stdout
        if not (counts := self.generator.stdout.readline()):
            raise RuntimeError("the generator failed")
        events, records, self.digest = map(int, counts.split())
        self.records += records
        return events

    def load(self) -> int:
        return self.generate(changes=False)

    def hold_changes(self) -> int:
        return self.generate(changes=True)

    def release_changes(self) -> None:
        assert self.generator.stdin
        self.generator.stdin.close()

    def read_output(self, engine: Engine) -> tuple[int, int]:
        topic, = self.trial.outputs
        command = [str(PROGRAMS / "replay"), self.trial.brokers, topic, engine.replay_mode]
        if self.workload.avro and engine.replay_mode != "count":
            command.append(self.registry.latest[f"{topic}-value"])
        records, digest = map(int, subprocess.check_output(command).split())
        return records, digest


class StreamDriver(Driver):
    """The digest sums a hash of each row and the topic or folder that it is in. Quotes around a field do not count."""

    def __init__(self, kafka: Kafka, trial: Trial, scale: float, seed: int) -> None:
        super().__init__(kafka, trial, scale, seed)
        assert isinstance(trial.workload, Stream)
        self.workload = trial.workload
        self.random = random.Random(seed)
        self.words = ["".join(self.random.choices("abcdeghiklmnoprstu", k=4 + i % 7)).title() for i in range(5000)]
        self.producer = Producer({**kafka.client_settings(), "transactional.id": f"{trial.prefix}feed",
                                  "transaction.timeout.ms": 900000, "linger.ms": 20})
        self.producer.init_transactions(TIMEOUT_SECONDS)

    def hold(self, events: int) -> int:
        self.producer.begin_transaction()
        choice, partitions = self.random.choice, len(self.kafka.partitions(self.trial.inputs[0]))
        for number in range(self.records, self.records + events):
            name, probe = f"{choice(self.words)} {choice(self.words)} {number % 997}", choice(PROBES)
            self.producer.produce(self.trial.inputs[0], f"{number},{name},{probe}", partition=number % partitions)
            self.digest += hash(self.workload.expected(number, name, probe))
            if number % 50_000 == 0:  # Half of what the producer queues.
                self.producer.flush()
        self.producer.flush()
        self.records += events
        return events

    def load(self) -> int:
        events = self.hold(round(self.workload.rows * self.scale))
        self.release_changes()
        return events

    def hold_changes(self) -> int:
        return self.hold(round(CHANGES * self.scale))

    def release_changes(self) -> None:
        self.producer.commit_transaction()

    def lines_in_files(self) -> Iterator[tuple[str, str]]:
        for file in self.trial.output_folder.glob("*/part-*"):
            with file.open() as lines:
                yield from ((file.parent.name, line.removesuffix("\n")) for line in lines)

    def lines_in_topics(self) -> Iterator[tuple[str, str]]:
        partitions = [TopicPartition(topic, partition.partition, 0)
                      for topic in self.trial.outputs for partition in self.kafka.partitions(topic)]
        consumer = self.kafka.consumer("check", "read_committed")
        consumer.assign(partitions)
        unfinished = {(partition.topic, partition.partition) for partition in partitions}
        while unfinished:
            for message in consumer.consume(10_000, 0.1):
                if not (error := message.error()):
                    yield message.topic().removeprefix(self.trial.prefix), message.value().decode()
                elif error.code() == error._PARTITION_EOF:
                    unfinished.discard((message.topic(), message.partition()))
                else:
                    raise RuntimeError(f"cannot read the output: {error}")
        consumer.close()

    def read_output(self, engine: Engine) -> tuple[int, int]:
        records = digest = 0
        for place, line in self.lines_in_files() if self.workload.files else self.lines_in_topics():
            records += 1
            digest += hash((place, line.replace('"', "")))
        return records, digest
