import pytest

pytest.register_assert_rewrite("harness")

from harness import Space, system  # noqa: E402
from ports import pytest_collection_modifyitems, pytest_ignore_collect  # noqa: E402, F401

system.prepare()


@pytest.fixture
def new_space(tmp_path):
    """Makes further databases: new_space("other.db")."""
    spaces = []

    def make(name):
        spaces.append(Space(tmp_path / name))
        return spaces[-1]

    yield make
    for made in spaces:
        made.close()


@pytest.fixture
def space(new_space):
    return new_space("test.db")


@pytest.fixture
def db(space):
    return space.connect()


@pytest.fixture
def cluster(tmp_path, new_space):
    from cluster_kit import Cluster
    made = Cluster(tmp_path, new_space)
    yield made
    made.close()


@pytest.fixture(scope="session")
def postgres():
    from postgres import running_server
    with running_server() as server:
        yield server
