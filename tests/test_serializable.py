"""Without segments, SERIALIZABLE treats a read of a Damson table as a read of all its rows."""

import pytest
from psycopg import errors

from harness import connect_like, scalar, with_storage
from jobs import Job

BEGIN = "BEGIN ISOLATION LEVEL SERIALIZABLE"


@pytest.fixture
def sessions(db0):
    db0.execute(with_storage("CREATE TABLE t (n int) /*by n*/; CREATE TABLE plain (n int)"))
    with connect_like(db0) as first, connect_like(db0) as second:
        first.execute(BEGIN)
        second.execute(BEGIN)
        yield first, second


@pytest.mark.parametrize("read", ["SELECT count(*) FROM t", "SELECT stddev(n) FROM t"])
@pytest.mark.parametrize("reads_first", [True, False])
def test_write_skew_fails(sessions, read, reads_first):
    first, second = sessions
    steps = [(first, read), (second, "INSERT INTO t VALUES (1)")]
    second.execute("SELECT count(*) FROM plain")
    for session, statement in steps if reads_first else reversed(steps):
        session.execute(statement)
    first.execute("INSERT INTO plain VALUES (1); COMMIT")
    with pytest.raises(errors.SerializationFailure):
        second.execute("COMMIT")


@pytest.mark.parametrize("write", ["INSERT INTO t VALUES (1)", "TRUNCATE t"])
def test_a_read_conflicts_after_its_commit(sessions, write):
    first, second = sessions
    second.execute("SELECT count(*) FROM plain")
    first.execute("SELECT count(*) FROM t; INSERT INTO plain VALUES (1); COMMIT")
    with pytest.raises(errors.SerializationFailure):
        second.execute(f"{write}; COMMIT")


def test_a_read_by_an_index_conflicts_while_that_is_being_dropped(db0, sessions):
    first, second = sessions
    db0.execute("CREATE INDEX i ON t (n)")
    db0.execute("INSERT INTO t SELECT generate_series(2, 5000); ANALYZE t")
    second.execute("SELECT count(*) FROM plain")
    first.execute("SET LOCAL enable_seqscan = off; SELECT * FROM t WHERE n = 1")
    assert scalar(first, "SELECT count(*) FROM pg_locks WHERE relation = 'i'::regclass "
                         "AND mode = 'SIReadLock'")
    first.execute("INSERT INTO plain VALUES (1); COMMIT")
    with Job(db0, "DROP INDEX i", "delete only") as job:
        assert job.rest()
        with pytest.raises(errors.SerializationFailure):
            second.execute("INSERT INTO t VALUES (1); COMMIT")
        second.execute("ROLLBACK")
        assert job.finish() == "DROP INDEX"


def test_a_read_locks_the_table_and_blocks_nobody(sessions):
    first, second = sessions
    first.execute("SELECT count(*) FROM t")
    assert scalar(first, "SELECT locktype FROM pg_locks WHERE relation = 't'::regclass "
                         "AND mode = 'SIReadLock'") == "relation"
    second.execute("INSERT INTO t VALUES (1); COMMIT")
    assert scalar(first, "SELECT count(*) FROM t") == 0
    first.execute("COMMIT")
