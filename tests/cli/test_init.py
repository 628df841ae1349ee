"""`cdcjoin init`: from topics to a job file that runs."""
import socket

import pytest

from conftest import change


def init(cli, kafka, *arguments, status=0):
    return cli.run("init", "--brokers", kafka.address, *arguments, status=status)


def published(cli, kafka, job, topic, env=None):
    cli.start(job, env=env)
    return sorted(kafka.replay(topic).values(), key=lambda row: row["id"])


def test_the_proposed_join_runs(cli, kafka):
    kafka.upsert("shop.public.users", {"id": 1, "name": "Egor"}, {"id": 2, "name": "Pavel"})
    kafka.upsert("shop.public.domains", {"id": 7, "user_id": 1, "name": "Approval"})
    done = init(cli, kafka, "shop.public.users", "shop.public.domains")
    assert "librdkafka" not in done.stderr
    job = done.stdout
    assert "INNER JOIN `users` ON `domains`.`user_id` = `users`.`id`" in job
    assert "-- The join is a guess" in job
    assert published(cli, kafka, job, "domains_joined") == [
        {"id": 7, "user_id": 1, "name": "Approval", "user_name": "Egor"}]


def test_a_chain_is_followed_and_the_rest_is_served(cli, kafka):
    kafka.upsert("countries", {"id": "no", "capital": "Oslo"})
    kafka.upsert("people", {"person_no": 5, "countryId": "no"}, key="person_no")
    kafka.upsert("orders", {"id": 1, "person_no": 5})
    kafka.upsert("notes", {"id": 1, "order_id": "not a number"})
    job = init(cli, kafka, "countries", "people", "orders", "notes").stdout
    assert published(cli, kafka, job, "orders_joined") == [
        {"id": 1, "person_no": 5, "countryId": "no", "capital": "Oslo"}]
    assert cli.services[-1].rows("notes_rows") == [{"id": 1, "order_id": "not a number"}]


def test_names_stay_names(cli, kafka):
    row = {"id": 1, "select": "a", "back`tick": "b", "new\nline'; --": None}
    kafka.upsert("odd-topic", row)
    assert cli.start(init(cli, kafka, "odd-topic").stdout).rows("odd-topic_rows") == [row]


def test_tables_with_one_name_are_told_apart(cli, kafka):
    kafka.upsert("eu.users", {"id": 1})
    kafka.upsert("us.users", {"id": 2})
    service = cli.start(init(cli, kafka, "eu.users", "us.users").stdout)
    assert (service.rows("users_rows"), service.rows("users_2_rows")) == ([{"id": 1}], [{"id": 2}])


def test_a_key_that_the_records_do_not_give_is_marked_as_a_guess(cli, kafka):
    kafka.produce("users", change("c", {"name": "Egor", "id": 1}))
    job = init(cli, kafka, "users").stdout
    assert "the primary key is a guess" in job and "PRIMARY KEY (`id`)" in job


def test_rows_are_found_before_a_long_run_of_deletes(cli, kafka):
    kafka.produce("users", change("c", {"id": 0, "name": "Egor"}), {"id": 0}, partition=0)
    for number in range(600):
        kafka.send("users", None, {"id": number}, partition=0)
    kafka.flush()
    assert "`name` STRING" in init(cli, kafka, "users").stdout


def test_properties_are_copied_without_their_secrets(cli, kafka):
    kafka.upsert("users", {"id": 1})
    cli.write("client.properties", (
        f"\ufeff# A comment \\\r\n\r\nbootstrap.servers = {kafka.address}\r\nclient.id: it's me \r\n"
        'sasl.jaas.config=PlainLoginModule required \\\r\n    username="job" password="hunter2";\r\n'))
    done = cli.run("init", "--properties", "client.properties", "users")
    assert "hunter2" not in done.stdout + done.stderr
    assert "'properties.client.id' = 'it''s me'" in done.stdout
    assert "-- Set the environment variable KAFKA_SASL_JAAS_CONFIG." in done.stdout
    service = cli.start(done.stdout, env={"KAFKA_SASL_JAAS_CONFIG": "PlainLoginModule required;"})
    assert service.rows("users_rows") == [{"id": 1}]


@pytest.mark.parametrize("value, cause", [(None, "holds no row"), ("id,name", "cannot read topic")])
def test_a_topic_with_nothing_to_learn_from(cli, kafka, value, cause):
    kafka.produce("users", value)
    done = init(cli, kafka, "users", status=1)
    assert cause in done.stderr and done.stdout == ""


def test_unreachable_brokers(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "Connection refused" in cli.run("init", "-b", "%s:%d" % closed.getsockname(), "users", status=1).stderr


@pytest.mark.parametrize("arguments, cause", [
    (["users"], "--brokers"),
    (["-b", "127.0.0.1:9092"], "no topic was given"),
    (["-b", "127.0.0.1:9092", "a,b"], "Put spaces between several"),
    (["--properties", "missing", "users"], "missing"),
    (["--properties", "wrong", "users"], "not NAME=VALUE"),
])
def test_wrong_usage(cli, arguments, cause):
    cli.write("wrong", "hunter2\n")
    report = cli.run("init", *arguments, status=2).stderr
    assert cause in report and "hunter2" not in report


def test_the_newest_schema_gives_the_type(cli, kafka):
    def record(kind, number):
        row = {"type": "struct", "field": "after", "fields": [{"type": kind, "field": "id"}]}
        return {"schema": {"type": "struct", "fields": [row]}, "payload": change("c", {"id": number})}
    for number in range(600):
        kafka.send("users", record("int32", number), {"id": number}, partition=0, timestamp=1000 + number)
    kafka.produce("users", record("int64", 2**40), {"id": 2**40}, partition=0, timestamp=2000)
    assert "`id` BIGINT" in init(cli, kafka, "users").stdout
