import pytest

from tests.tables import loans


@pytest.fixture(scope="session")
def table():
    return loans(1500, seed=0)


@pytest.fixture(scope="session")
def unseen():
    return loans(20_000, seed=1)
