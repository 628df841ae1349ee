"""Logins on a real broker: TLS with a client certificate, and SASL."""

import subprocess

import pytest

from changelog import Changelog
from reference import EXAMPLE_JOINED, Reference
from servers import Kafka, request
from service import Service

PASSWORD = "password-of-the-test"
LOGIN_MODULE = "org.apache.kafka.common.security.plain.PlainLoginModule required"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Broker and client each have a self-signed certificate, which the other trusts."""
    folder = tmp_path_factory.mktemp("keys")
    for owner in ("broker", "client"):
        key, certificate = folder / f"{owner}.key", folder / f"{owner}.crt"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", f"/CN={owner}", "-addext",
                        "subjectAltName=IP:127.0.0.1,DNS:127.0.0.1", "-keyout", key, "-out", certificate],
                       check=True, capture_output=True)
        (folder / f"{owner}.pem").write_text(key.read_text() + certificate.read_text())
    return folder


@pytest.fixture(scope="module")
def kafka(tmp_path_factory, keys):
    with Kafka(tmp_path_factory.mktemp("kafka"), "-l", "TLS:SSL", "-l", "LOGIN:SASL_SSL",
               "ssl.keystore.type=PEM", f"ssl.keystore.location={keys}/broker.pem",
               "ssl.truststore.type=PEM", f"ssl.truststore.location={keys}/client.crt",
               "ssl.client.auth=required", "sasl.enabled.mechanisms=PLAIN",
               f'listener.name.login.plain.sasl.jaas.config={LOGIN_MODULE} user_ada="{PASSWORD}";') as cluster:
        yield cluster


LOGINS = {
    "certificate": ("TLS", {"security.protocol": "SSL", "ssl.certificate.location": "${KEYS}/client.crt",
                            "ssl.key.location": "${KEYS}/client.key"}),
    "plain": ("LOGIN", {"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN", "sasl.username": "ada",
                        "sasl.password": "${PASSWORD}"}),
    "jaas": ("LOGIN", {"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN",
                       "sasl.jaas.config": LOGIN_MODULE + ' username="ada" password="${PASSWORD}";'}),
}


def service_for(folder, kafka, keys, source, login, password):
    listener, properties = LOGINS[login]
    options = "".join(f", 'properties.{key}' = '{value}'"
                      for key, value in {**properties, "ssl.ca.location": "${KEYS}/broker.crt"}.items())
    sql = source.sql.replace(f"'{kafka.brokers}'", f"'{kafka.address(listener)}'{options}")
    return Service(folder, source.name, sql, KEYS=str(keys), PASSWORD=password)


@pytest.mark.parametrize("login", LOGINS)
def test_a_login_works_and_leaves_no_secret(tmp_path, kafka, keys, name, login):
    source = Reference(kafka, name)
    source.load_example("users")
    source.load_example("domains")
    with service_for(tmp_path, kafka, keys, source, login, PASSWORD) as service:
        service.await_ready()
        Changelog(kafka, source.output).settle(EXAMPLE_JOINED)
        service.terminate()
    for file in [service.log, *(path for path in service.state.rglob("*") if path.is_file())]:
        assert PASSWORD.encode() not in file.read_bytes(), file


def test_a_wrong_password_is_reported_and_not_shown(tmp_path, kafka, keys, name):
    with service_for(tmp_path, kafka, keys, Reference(kafka, name), "plain", "a-wrong-password") as service:
        def refusal():
            status, body = request(service.port, "GET", "/readyz")
            assert status == 503
            return "authentication" in str(body).lower() and str(body)

        assert "a-wrong-password" not in service.wait_until(refusal, "/readyz to name the cause") + service.output()
