import signal

import pytest

pytest.register_assert_rewrite("harness")

from cluster_kit import Cluster  # noqa: E402
from harness import Space  # noqa: E402
from postgres import running_server  # noqa: E402

# Under nohup, or in a script's background, every program that a test starts would ignore these.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)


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
    made = Cluster(tmp_path, new_space)
    yield made
    made.close()


@pytest.fixture(scope="session")
def postgres():
    with running_server() as server:
        yield server
