"""Plans move the rows that they must and no others, and EXPLAIN shows how."""

import json
import re
from xml.etree import ElementTree

import pytest
from psycopg import errors

from harness import scalar, with_storage

TABLES = """
    CREATE TABLE a (id int, k int) /*by k*/;
    CREATE TABLE b (id int, k bigint) /*by k*/;
    CREATE TABLE pair (id int, k int) /*by id, k*/;
    CREATE TABLE tiny (id int, name text) /*by name*/;
    CREATE TABLE copies (id int, name text) /*replicated*/;
    CREATE TABLE loose (id int) /*randomly*/;
    INSERT INTO a SELECT i, i * 7 FROM generate_series(1, 30000) i;
    INSERT INTO b SELECT i, i * 3 FROM generate_series(1, 30000) i;
    INSERT INTO pair SELECT * FROM a;
    INSERT INTO tiny SELECT i, 'n' || i FROM generate_series(1, 20) i;
    INSERT INTO copies SELECT * FROM tiny;
    INSERT INTO loose SELECT id FROM a;
    ANALYZE"""
GATHER, FROM_ONE = "Gather 3:1", "Gather 1:1"
REDISTRIBUTE, BROADCAST = "Redistribute 3:3", "Broadcast 3:3"
WINDOW = "SELECT rank() OVER (ORDER BY id + length(current_query())) FROM tiny LIMIT 20"


@pytest.fixture(scope="module")
def loaded(cluster3):
    with cluster3.database() as name, cluster3.connect(name) as connection:
        connection.execute(with_storage(TABLES))
        yield connection


@pytest.fixture
def db(loaded, cluster3):
    """The tables above on three segments, with fallback forbidden."""
    loaded.execute("RESET ALL; SET damson.fallback = error")
    yield loaded
    cluster3.assert_no_new_crash()


def explain(db, query, options="COSTS OFF"):
    return "\n".join(line for line, in db.execute(f"EXPLAIN ({options}) {query}"))


def motions(db, query):
    """From the top of the plan down."""
    return [" ".join(found) for found in re.findall(r"(\w+) Motion (\d:\d)", explain(db, query))]


def nodes_of(plan):
    yield plan
    for child in plan.get("Plans", []) + plan.get("Engine Plans", []):
        yield from nodes_of(child)


@pytest.mark.parametrize("preference", ["auto", "broadcast", "partitioned"])
@pytest.mark.parametrize("query", [
    "SELECT * FROM a JOIN b USING (k)",
    "SELECT * FROM a FULL JOIN b USING (k)",
    "SELECT * FROM a JOIN b ON a.k = b.k AND a.id = b.id",
    "SELECT * FROM pair p JOIN pair q USING (k, id)",
    "SELECT * FROM a WHERE NOT EXISTS (SELECT FROM b WHERE b.k = a.k)",
    "SELECT * FROM loose LEFT JOIN copies USING (id)",
    "SELECT b.k, count(*) FROM a JOIN b ON a.k = b.k GROUP BY b.k",
    "SELECT * FROM a JOIN (SELECT k, max(id) FROM b GROUP BY k) s USING (k)",
    "SELECT id FROM a UNION ALL SELECT id FROM loose",
])
def test_colocated_rows_stay(db, query, preference):
    db.execute(f"SET damson.join_distribution = {preference}")
    assert motions(db, query) == [GATHER]


@pytest.mark.parametrize("query, expected", [
    ("SELECT * FROM a JOIN b ON a.k = b.id", [REDISTRIBUTE]),
    ("SELECT * FROM a JOIN b USING (id)", [REDISTRIBUTE, REDISTRIBUTE]),
    ("SELECT * FROM a JOIN pair USING (k)", [REDISTRIBUTE]),
    ("SELECT * FROM a JOIN loose ON loose.id = a.k", [REDISTRIBUTE]),
    ("SELECT * FROM a JOIN tiny USING (id)", [BROADCAST]),
    ("SELECT * FROM a JOIN tiny ON a.id < tiny.id", [BROADCAST]),
    ("SELECT * FROM a WHERE k NOT IN (SELECT k FROM b)", [BROADCAST]),
    ("SELECT * FROM a FULL JOIN tiny USING (id)", [REDISTRIBUTE, REDISTRIBUTE]),
    ("SELECT id, count(*) FROM a GROUP BY id", [REDISTRIBUTE]),
    ("SELECT b.k, count(*) FROM a LEFT JOIN b ON a.k = b.k GROUP BY b.k", [REDISTRIBUTE]),
])
def test_other_rows_move(db, query, expected):
    assert motions(db, query) == [GATHER, *expected]


@pytest.mark.parametrize("setting, source, expected", [
    ("join_distribution = partitioned", "tiny", [REDISTRIBUTE, REDISTRIBUTE]),
    ("join_distribution = broadcast", "b", [BROADCAST]),
    ("broadcast_limit = 0", "tiny", [REDISTRIBUTE, REDISTRIBUTE]),
])
def test_settings_choose_the_motion(db, setting, source, expected):
    query = f"SELECT count(*), sum(a.k) FROM a JOIN {source} USING (id)"
    answer = db.execute(query).fetchall()
    db.execute(f"SET damson.{setting}")
    assert motions(db, query) == [GATHER, *expected]
    assert db.execute(query).fetchall() == answer


@pytest.mark.parametrize("source, motion, count", [
    ("a WHERE k = 7", FROM_ONE, 1),
    ("b WHERE 9 = k AND id > 0", FROM_ONE, 1),
    ("pair WHERE k = 14 AND id = 2", FROM_ONE, 1),
    ("tiny WHERE name = 'n3'", FROM_ONE, 1),
    ("a JOIN a other USING (k) WHERE a.k = 21", FROM_ONE, 1),
    ("copies", FROM_ONE, 20),
    ("a WHERE id = 7", GATHER, 1),
    ("a WHERE k = 7 OR id = 2", GATHER, 2),
    ("pair WHERE id = 2", GATHER, 1),
])
def test_direct_dispatch(db, source, motion, count):
    assert motions(db, f"SELECT * FROM {source}") == [motion]
    assert db.execute(f"SELECT * FROM {source}").rowcount == count


def test_a_generic_plan_finds_each_keys_segment(db):
    db.execute("SET plan_cache_mode = force_generic_plan")
    db.execute("PREPARE lookup(int) AS SELECT id FROM a WHERE k = $1")
    assert motions(db, "EXECUTE lookup(7)") == [FROM_ONE]
    assert [scalar(db, f"EXECUTE lookup({7 * id})") for id in range(1, 13)] == [*range(1, 13)]


def test_segments_reduce_before_they_send(db):
    assert re.search("Finalize Aggregate.*Gather.*Partial Aggregate",
                     explain(db, "SELECT avg(id) FROM a"), re.S)
    assert re.search("Limit.*Gather.*Merge Key.*Sort",
                     explain(db, "SELECT id FROM a ORDER BY id LIMIT 3"), re.S)


def test_unlinked_tables_are_multiplied_last(db):
    plan = explain(db, "SELECT count(*) FROM a, tiny, b, copies "
                       "WHERE a.k = b.k AND tiny.id = copies.id")
    assert re.findall("Nested Loop|Hash Join", plan) == ["Nested Loop", "Hash Join", "Hash Join"]


def test_no_motions_without_segments(db0):
    db0.execute(with_storage("CREATE TABLE t (id int, k int) /*by k*/"))
    plan = explain(db0, "SELECT x.id, count(*) FROM t x JOIN t y USING (id) GROUP BY 1 ORDER BY 2")
    assert "Hash Join" in plan and "Motion" not in plan


@pytest.mark.parametrize("query, work, reason", [
    (WINDOW, "sort", "the volatile function"),
    ("SELECT max(current_query()) FILTER (WHERE id > 0) FROM tiny", "group", "a volatile function"),
    ("SELECT * FROM tiny JOIN a USING (id) FOR UPDATE", "join", "row locks"),
])
def test_fallback_can_be_forbidden(db, query, work, reason):
    with pytest.raises(errors.FeatureNotSupported, match=f"(?s)executor to {work}.*lacks {reason}"):
        db.execute(query)
    db.execute("SET damson.fallback = allow")
    assert f"Fallback Reason: the engine lacks {reason}" in explain(db, query)


@pytest.mark.parametrize("mode, expected", [("allow", []), ("warn", ["WARNING"])])
def test_fallback_can_warn(db, mode, expected):
    severities = []

    def note(notice):
        severities.append(notice.severity)

    db.execute(f"SET damson.fallback = {mode}")
    db.add_notice_handler(note)
    assert db.execute(WINDOW).rowcount == 20
    db.remove_notice_handler(note)
    assert severities == expected


def test_a_cached_plan_obeys_a_new_fallback_setting(db):
    db.execute(f"SET damson.fallback = allow; PREPARE ranks AS {WINDOW}; EXECUTE ranks")
    db.execute("SET damson.fallback = error")
    with pytest.raises(errors.FeatureNotSupported):
        db.execute("EXECUTE ranks")


def test_host_calls_and_trivial_top_nodes_are_no_fallback(db):
    query = "SELECT id, random() FROM tiny WHERE md5(name) = md5('n3')"
    assert "Host Calls (no kernel): md5" in explain(db, query)
    assert scalar(db, query) == 3


JOIN = "SELECT count(*) FROM a JOIN tiny USING (id)"
JOIN_NODES = ["Custom Scan", "Compute", "Aggregate", "Gather Motion", "Aggregate", "Hash Join",
              "Column Scan", "Broadcast Motion", "Column Scan"]


def test_text_format(db):
    plan = explain(db, JOIN)
    assert "->  Gather Motion 3:1 (slice1; segments: 3)\n" in plan
    assert "->  Broadcast Motion 3:3 (slice2; segments: 3)\n" in plan
    assert "rows=" not in plan and "Output:" not in plan
    assert "Column Scan on tiny  (rows=20)" in explain(db, JOIN, "COSTS")
    assert "Output: tiny.id" in explain(db, JOIN, "VERBOSE")


def test_structured_formats(db):
    def printed(format):
        return db.execute(f"EXPLAIN (FORMAT {format}) {JOIN}").pgresult.get_value(0, 0).decode()

    nodes = nodes_of(json.loads(printed("JSON"))[0]["Plan"])
    assert [node["Node Type"] for node in nodes] == JOIN_NODES
    elements = ElementTree.fromstring(printed("XML")).iterfind(".//{*}Node-Type")
    assert [element.text for element in elements] == JOIN_NODES
    assert re.findall('Node Type: "(.*)"', printed("YAML")) == JOIN_NODES


def test_analyze_adds_up_the_segments(db):
    def scan_of_a():
        plan = scalar(db, f"EXPLAIN (ANALYZE, FORMAT JSON) {JOIN}")[0]["Plan"]
        return next(node for node in nodes_of(plan) if node.get("Source") == "a")

    scan = scan_of_a()
    assert scan["Actual Rows"] + scan["Rows Removed by Runtime Filter"] == 30000
    assert 20 <= scan["Actual Rows"] < 1000
    db.execute("SET damson.runtime_filters = off")
    assert scan_of_a()["Actual Rows"] == 30000
