"""Fixtures. The clusters of 0 and 3 segments are shared by the whole run and start on first use."""

import contextlib
import itertools
import re
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "probes")

from harness import Twins, running_cluster  # noqa: E402
from probes import Accounts, faulty_cluster  # noqa: E402

_serial = itertools.count()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    lines = (Path(__file__).parent / "slow.txt").read_text().splitlines()
    slow = re.compile("|".join(line for line in lines if line and not line.startswith("#")))
    for item in items:
        if slow.search(item.nodeid):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def cluster0():
    with running_cluster(0) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def cluster3():
    with running_cluster(3) as cluster:
        yield cluster


@pytest.fixture(params=[0, 3], ids=["0seg", "3seg"])
def cluster(request):
    """Each shared cluster in turn."""
    return request.getfixturevalue(f"cluster{request.param}")


@contextlib.contextmanager
def _in_fresh_schema(cluster):
    cluster.start()  # an earlier test's crash must not fail this one
    schema = f"test_{next(_serial)}"
    with contextlib.closing(cluster.connect(options=f"-c search_path={schema}")) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        yield connection
    cluster.assert_no_new_crash()
    with cluster.connect() as admin:
        admin.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")


@pytest.fixture
def db(cluster):
    """An autocommit connection whose search_path is a fresh schema, on each shared cluster."""
    with _in_fresh_schema(cluster) as connection:
        yield connection


@pytest.fixture
def db0(cluster0):
    with _in_fresh_schema(cluster0) as connection:
        yield connection


@pytest.fixture
def db3(cluster3):
    with _in_fresh_schema(cluster3) as connection:
        yield connection


@pytest.fixture
def twins(db, cluster0):
    """Twins whose Damson side is `db`."""
    with _in_fresh_schema(cluster0) as heap:
        yield Twins(db, heap)


@pytest.fixture
def private_cluster():
    """private_cluster(segments) starts a cluster that the test may kill, damage and restart."""
    with contextlib.ExitStack() as stack:
        yield lambda segments: stack.enter_context(running_cluster(segments))


@pytest.fixture(scope="session")
def faulty():
    with faulty_cluster() as cluster:
        yield cluster


@pytest.fixture
def accounts(faulty):
    """Fresh Accounts on the cluster that has fault points, whose nodes the test may kill."""
    faulty.start()
    with contextlib.ExitStack() as stack:
        yield Accounts(faulty, stack)
    faulty.assert_no_new_crash()
