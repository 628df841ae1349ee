"""Fixtures. A session has one broker, and each test keeps to the topics that start with its `name`."""

import uuid

import pytest

pytest.register_assert_rewrite("changelog", "connect", "service", "shop")

from servers import Kafka  # noqa: E402


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka")) as cluster:
        yield cluster


@pytest.fixture
def name():
    return f"t{uuid.uuid4().hex[:8]}"
