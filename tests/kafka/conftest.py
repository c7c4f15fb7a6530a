import pytest
from services.kafka import Kafka


@pytest.fixture(scope="session")
def kafka():
    with Kafka(secure=True) as server:
        yield server
