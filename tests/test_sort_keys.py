"""What sql/sort_keys.sql cannot show: plans, and enums that change under a snapshot."""

from harness import connect_like, text_rows, with_storage

TABLE = """
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE TABLE t (id int, mood mood, span interval) /*by span*/;
    INSERT INTO t SELECT i, (enum_range(NULL::mood))[1 + i % 2], i * interval '1 day'
    FROM generate_series(1, 100) i;
    SET damson.fallback = error"""


def test_a_join_hashes_the_keys_and_moves_its_rows(db3):
    db3.execute(with_storage(TABLE))
    plan = str(text_rows(db3, "EXPLAIN SELECT count(*) FROM t a JOIN t b USING (span)"))
    assert "Hash Join" in plan and "sort_key(a.span)" in plan
    assert "Broadcast Motion" in plan or "Redistribute Motion" in plan


def test_a_label_that_is_newer_than_the_snapshot_has_its_place(db):
    db.execute(with_storage(TABLE))
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t")
    with connect_like(db) as other:
        other.execute("ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad'")
        other.execute("ALTER TYPE mood ADD VALUE 'grim' BEFORE 'sad'")
    query = ("SELECT count(*) FILTER (WHERE mood > 'calm'), count(*) FILTER (WHERE mood > 'grim'),"
             " count(DISTINCT mood) FROM t")
    assert text_rows(db, query) == [("50", "100", "2")]
    db.execute("COMMIT")
