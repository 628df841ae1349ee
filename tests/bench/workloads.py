"""The benchmark's workloads: their tables, their job file and the generator's arguments. To add one, add a row."""

import re
from dataclasses import dataclass
from typing import Callable, Mapping

Options = Mapping[str, object]
CHANGES = 2_000_000
OUTPUT = "joined"
# Debezium's `source` for PostgreSQL, in the order of generate.c. A type with a question mark allows null.
SOURCE_FIELDS = ("version:string connector:string name:string ts_ms:long ts_us:long? ts_ns:long? snapshot:string? "
                 "db:string sequence:string? schema:string table:string txId:long? lsn:long? xmin:long?")
PROBES = ("sp", "mn", "vr", "xx", "qa")
ROUTES = {  # By sink: what becomes of the name, in SQL and in Python.
    "sp": ("UPPER(name)", str.upper),
    "mn": ("SUBSTRING(name FROM 1 FOR 3)", lambda name: name[:3]),
    "vr": ("REPLACE(name, ' ', '_')", lambda name: name.replace(" ", "_")),
    "others": ("REGEXP_REPLACE(name, '[0-9]+', '#')", lambda name: re.sub("[0-9]+", "#", name)),
}


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    columns: str  # Separated by commas. A column is text, or written as COLUMN=TABLE it is a foreign key.

    def parents(self) -> dict[str, str]:
        """Maps each column to the table that it refers to, or to the empty string."""
        return {column.partition("=")[0]: column.partition("=")[2] for column in self.columns.split(",")}

    def declarations(self, key_type: str) -> list[str]:
        return [f"{column} {key_type if parent else 'STRING'}" for column, parent in self.parents().items()]

    def avro_schemas(self) -> tuple[Options, Options]:
        """Those of the keys and the values that generate.c writes."""
        def fields(spec: str) -> list[Options]:
            return [{"name": name, "type": ["null", kind[:-1]], "default": None} if kind.endswith("?") else
                    {"name": name, "type": kind} for name, kind in (field.split(":") for field in spec.split())]

        def record(name: str, members: list[Options]) -> Options:
            return {"type": "record", "name": name, "namespace": f"shop.public.{self.name}", "fields": members}

        columns = " ".join(f"{column}:{'long' if parent else 'string'}?" for column, parent in self.parents().items())
        block = record("block", fields("id:string total_order:long data_collection_order:long"))
        return record("Key", fields("id:long")), record("Envelope", [
            {"name": "before", "type": ["null", record("Value", fields(f"id:long {columns}"))], "default": None},
            *fields("after:Value?"),
            {"name": "source", "type": record("Source", fields(SOURCE_FIELDS))},
            {"name": "transaction", "type": ["null", block], "default": None},
            *fields("op:string ts_ms:long? ts_us:long? ts_ns:long?")])


@dataclass(frozen=True)
class Workload:
    """A join of Debezium topics. generate.c describes the shapes."""
    tables: list[Table]  # The view has a row for each row of the first. A table follows the one that refers to it.
    left: bool = False
    envelopes: bool = False
    avro: bool = False
    uuids: bool = False
    zipf: bool = False
    compression: str = "none"  # Of the input.
    changes: int = CHANGES

    def inputs(self) -> list[str]:
        return [table.name for table in self.tables]

    def outputs(self) -> list[str]:
        return [OUTPUT]

    def generator_arguments(self, scale: float, changes: bool) -> list[str]:
        shapes = {"-l": self.left, "-e": self.envelopes, "-a": self.avro, "-u": self.uuids, "-z": self.zipf}
        flags = [flag for flag, wanted in shapes.items() if wanted] + ["-k", self.compression]
        flags += ["-c", str(round(self.changes * scale))] * changes
        return flags + [f"{table.name}:{max(1, round(table.rows * scale))}:{table.columns}" for table in self.tables]

    def query(self) -> str:
        root = self.tables[0].name
        columns = [f"{table.name}.{column}" for table in self.tables for column in table.parents()]
        joins = [f"{'LEFT' if self.left else 'INNER'} JOIN {parent} ON {table.name}.{column} = {parent}.id"
                 for table in self.tables for column, parent in table.parents().items() if parent]
        return "\n".join([f"SELECT {root}.id, {', '.join(columns)}", f"FROM {root}", *joins])

    def job(self, settings: Options, source: Callable[[str], Options], sink: Options, registry_url: str = "") -> str:
        """The job file, given the connector options of each source table and of the sink."""
        key_type = "STRING" if self.uuids else "BIGINT"

        def keyed(name: str, tables: list[Table], options: Options) -> str:
            columns = ", ".join(column for table in tables for column in table.declarations(key_type))
            return create_table(f"{name} (id {key_type}, {columns}, PRIMARY KEY (id) NOT ENFORCED)", options)

        source_format = {"format": "debezium-json", "debezium-json.schema-include": str(self.envelopes).lower()}
        sink_format = {"format": "debezium-json"}
        if self.avro:
            source_format = sink_format = {"format": "debezium-avro-confluent",
                                           "debezium-avro-confluent.url": registry_url}
        if sink["connector"] == "kafka":
            sink = {**sink, **sink_format, "key.format": "json", "key.fields": "id"}
        tables = [keyed(table.name, [table], {**source(table.name), **source_format}) for table in self.tables]
        return script(settings, [*tables, keyed(OUTPUT, self.tables, sink), f"INSERT INTO {OUTPUT}\n{self.query()}"])


@dataclass(frozen=True)
class Stream:
    """A topic of CSV rows with no key. They are routed to four topics as in examples/routing-kafka.sql, or with
    `files` they are written to CSV files in a folder for each probe."""
    rows: int
    files: bool = False

    def inputs(self) -> list[str]:
        return ["events"]

    def outputs(self) -> list[str]:
        return [] if self.files else list(ROUTES)

    def expected(self, number: int, name: str, probe: str) -> tuple[str, str]:
        """The topic or folder in which an input row must arrive, and its line there."""
        if self.files:
            return f"probe={probe}", f"{number},{name}"
        sink = probe if probe in ROUTES else "others"
        return sink, f"{number},{ROUTES[sink][1](name)},{probe}"

    def job(self, settings: Options, source: Options, sink: Callable[[str], Options], folder: str) -> str:
        columns, csv = "(id INT, name STRING, probe STRING)", {"format": "csv"}
        events = create_table(f"events {columns}", {**source, **csv})
        if self.files:
            # A row counts once its file is visible, so files are finished far sooner than by default.
            rolling = {"rollover-interval": "5 s", "inactivity-interval": "100 ms", "check-interval": "100 ms"}
            options = {"connector": "filesystem", "path": folder, **csv,
                       **{f"sink.rolling-policy.{name}": value for name, value in rolling.items()}}
            return script(settings, [events, create_table(f"files {columns} PARTITIONED BY (probe)", options),
                                     "INSERT INTO files SELECT * FROM events"])
        sinks = [create_table(f"sink_{name} {columns}", {**sink(name), **csv}) for name in ROUTES]
        inserts = [f"INSERT INTO sink_{name} SELECT id, {expression}, probe FROM events WHERE "
                   + (f"probe = '{name}'" if name in PROBES else "probe IS NULL OR probe NOT IN ('sp', 'mn', 'vr')")
                   for name, (expression, _) in ROUTES.items()]
        return script(settings, [events, *sinks, "EXECUTE STATEMENT SET BEGIN\n" + ";\n".join(inserts), "END"])


def create_table(definition: str, options: Options) -> str:
    listed = ",\n      ".join(f"'{key}' = '{value}'" for key, value in options.items())
    return f"CREATE TABLE {definition}\nWITH ({listed})"


def script(settings: Options, statements: list[str]) -> str:
    return ";\n\n".join([*(f"SET '{key}' = '{value}'" for key, value in settings.items()), *statements]) + ";\n"


DOMAINS = Table("domains", 2_000_000, "user_id=users,domain_name")
USERS = Table("users", 1_000_000, "firstname,lastname")

WORKLOADS: dict[str, Workload | Stream] = {
    "join": Workload([DOMAINS, USERS]),
    "left": Workload([DOMAINS, USERS], left=True),
    "envelopes": Workload([DOMAINS, USERS], envelopes=True),
    "chain": Workload([
        DOMAINS,
        Table("users", 1_000_000, "company_id=companies,firstname,lastname"),
        Table("companies", 200_000, "city_id=cities,company_name"),
        Table("cities", 20_000, "city_name"),
    ]),
    "star": Workload([
        Table("domains", 2_000_000, "user_id=users,server_id=servers,zone_id=zones,reseller_id=resellers,domain_name"),
        USERS,
        Table("servers", 200_000, "host_name"),
        Table("zones", 20_000, "zone_name"),
        Table("resellers", 20_000, "reseller_name"),
    ]),
    "avro": Workload([DOMAINS, USERS], avro=True),
    "uuid": Workload([DOMAINS, USERS], uuids=True),
    "zipf": Workload([DOMAINS, USERS], zipf=True),
    "wide": Workload([  # 60 columns each, and so a quarter of the rows.
        Table("domains", 500_000, "user_id=users," + ",".join(f"d{i}" for i in range(58))),
        Table("users", 250_000, ",".join(f"u{i}" for i in range(59))),
    ], changes=CHANGES // 4),
    **{codec: Workload([DOMAINS, USERS], compression=codec) for codec in ("gzip", "snappy", "lz4", "zstd")},
    "routing": Stream(6_000_000),
    "files": Stream(6_000_000, files=True),
}
