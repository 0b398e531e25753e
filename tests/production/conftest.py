import pytest

from tests.training import BILEVEL, LOSSES


@pytest.fixture(params=LOSSES)
def make_loss(request):
    return LOSSES[request.param]


@pytest.fixture(params=BILEVEL)
def make_bilevel(request):
    return LOSSES[request.param]
