"""The benchmark's workloads: their tables, their job file and the generator's arguments. To add one, add a row."""

from dataclasses import dataclass
from typing import Callable, Mapping

Options = Mapping[str, object]
CHANGES = 2_000_000
OUTPUT = "joined"


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    columns: str  # Separated by commas. A column is text, or written as COLUMN=TABLE it is a foreign key.

    def parents(self) -> dict[str, str]:
        """Maps each column to the table that it refers to, or to the empty string."""
        return {column.partition("=")[0]: column.partition("=")[2] for column in self.columns.split(",")}

    def declarations(self) -> list[str]:
        return [f"{column} {'BIGINT' if parent else 'STRING'}" for column, parent in self.parents().items()]


@dataclass(frozen=True)
class Workload:
    tables: list[Table]  # The view has a row for each row of the first. A table follows the one that refers to it.
    left: bool = False
    envelopes: bool = False

    def generator_arguments(self, scale: float, changes: bool) -> list[str]:
        flags = ["-l"] * self.left + ["-e"] * self.envelopes + ["-c", str(round(CHANGES * scale))] * changes
        return flags + [f"{table.name}:{max(1, round(table.rows * scale))}:{table.columns}" for table in self.tables]

    def query(self) -> str:
        root = self.tables[0].name
        columns = [f"{table.name}.{column}" for table in self.tables for column in table.parents()]
        joins = [f"{'LEFT' if self.left else 'INNER'} JOIN {parent} ON {table.name}.{column} = {parent}.id"
                 for table in self.tables for column, parent in table.parents().items() if parent]
        return "\n".join([f"SELECT {root}.id, {', '.join(columns)}", f"FROM {root}", *joins])

    def job(self, settings: Options, source: Callable[[str], Options], sink: Options) -> str:
        """The job file, given the connector options of each source table and of the sink."""
        source_format = {"format": "debezium-json", "debezium-json.schema-include": str(self.envelopes).lower()}
        statements = [f"SET '{key}' = '{value}'" for key, value in settings.items()]
        statements += [create_table(table.name, table.declarations(), {**source(table.name), **source_format})
                       for table in self.tables]
        statements.append(create_table(OUTPUT, [c for table in self.tables for c in table.declarations()], sink))
        statements.append(f"INSERT INTO {OUTPUT}\n{self.query()}")
        return ";\n\n".join(statements) + ";\n"


def create_table(name: str, columns: list[str], options: Options) -> str:
    listed = ",\n      ".join(f"'{key}' = '{value}'" for key, value in options.items())
    return f"CREATE TABLE {name} (id BIGINT, {', '.join(columns)}, PRIMARY KEY (id) NOT ENFORCED)\nWITH ({listed})"


DOMAINS = Table("domains", 2_000_000, "user_id=users,domain_name")
USERS = Table("users", 1_000_000, "firstname,lastname")

WORKLOADS = {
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
}
