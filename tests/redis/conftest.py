import pytest
from services.redis import Redis


@pytest.fixture(scope="session")
def redis():
    with Redis() as server:
        yield server
