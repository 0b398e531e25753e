import pytest

from tests.training.runs import seed_all


@pytest.fixture(autouse=True)
def seeded():
    """Layers draw their first weights, and loaders their order, from the global generators."""
    seed_all(0)
