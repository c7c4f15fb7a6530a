import uuid

import pytest

from services.kafka import Kafka


@pytest.fixture(scope="session")
def kafka():
    with Kafka(secure=True) as server:
        yield server


@pytest.fixture
def topic():
    return f"test-{uuid.uuid4().hex[:12]}"
