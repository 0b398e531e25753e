import pytest

from tests.training import BILEVEL, LABELLED, LOSSES


@pytest.fixture(params=LOSSES)
def make_loss(request):
    return LOSSES[request.param]


@pytest.fixture(params=BILEVEL)
def make_bilevel(request):
    return LOSSES[request.param]


@pytest.fixture(params=LABELLED)
def make_labelled(request):
    return LABELLED[request.param]
