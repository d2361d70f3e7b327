import pytest

from tests.e2e.dsh.model import Model
from tests.e2e.dsh.rig import NEW, OLD, Rig


@pytest.fixture(scope="module")
def model():
    with Model() as model:
        yield model


@pytest.fixture(scope="module", params=[NEW, pytest.param(OLD, marks=pytest.mark.exhaustive)])
def rig(request, tmp_path_factory, model):
    return Rig(request.param, tmp_path_factory.mktemp("dsh"), model)


@pytest.fixture(scope="module", params=[NEW, OLD])
def rig_of_each_release(request, tmp_path_factory, model):
    """For the main tests of editing, which even `make test` runs on the old release."""
    return Rig(request.param, tmp_path_factory.mktemp("dsh"), model)


@pytest.fixture
def new_rig(tmp_path, model):
    return Rig(NEW, tmp_path, model)
