"""The benchmark's two-table join in Pathway, at least once. It runs in Pathway's own virtual environment.

usage: pathway_join.py inner|left BROKERS DOMAINS USERS OUTPUT STATE AUTOCOMMIT_MS COMPRESSION

Only Pathway's own connectors and operators touch a record, so no Python runs for it and threads make full workers.
"""

import sys

import pathway as pw

BACKLOG_RECORDS_MAX = 500_000  # Its docs advise a limit for a source that starts with a burst.


class Domain(pw.Schema):
    pk: int = pw.column_definition(primary_key=True)
    user_id: int
    domain_name: str


class User(pw.Schema):
    pk: int = pw.column_definition(primary_key=True)
    firstname: str
    lastname: str


def main() -> None:
    kind, brokers, domains_topic, users_topic, output, state, autocommit_ms, compression = sys.argv[1:]

    def read(topic: str, schema: type[pw.Schema]) -> pw.Table:
        settings = {"bootstrap.servers": brokers, "group.id": topic, "auto.offset.reset": "earliest",
                    "fetch.queue.backoff.ms": "10"}  # By default a full queue stops the fetching for a second.
        return pw.io.debezium.read(settings, topic, schema=schema, name=topic, max_backlog_size=BACKLOG_RECORDS_MAX,
                                   autocommit_duration_ms=int(autocommit_ms))

    domains, users = read(domains_topic, Domain), read(users_topic, User)
    joined = domains.join(users, domains.user_id == users.pk, how=pw.JoinMode[kind.upper()]).select(
        domains.pk, domains.user_id, domains.domain_name, users.firstname, users.lastname)
    pw.io.kafka.write(joined, {"bootstrap.servers": brokers, "linger.ms": "20", "compression.type": compression},
                      output)
    persistence = pw.persistence.Config(pw.persistence.Backend.filesystem(state), snapshot_interval_ms=60_000)
    pw.run(monitoring_level=pw.MonitoringLevel.NONE, persistence_config=persistence)


if __name__ == "__main__":
    main()
