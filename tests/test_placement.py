"""Which segment a key picks. Stored rows rely on it, so these answers may never change."""

import pytest

from harness import scalar

# Each key is computed for i from -12 to 12. The digits are the rows' segments, of three.
KEYS = {
    "smallint": ("i::smallint", "2120011021222001220102201"),
    "integer": ("i * 100003", "2112122222002120200101210"),
    "bigint": ("i * 70000000000000003", "1000220021112222220022102"),
    "boolean": ("nullif(i % 3, 0) > 0", "1221221221221001001001001"),
    "numeric(9, 2)": ("(i * 1.25)::numeric(9, 2)", "1211121222212122222222221"),
    "numeric": ("i * 1e40 + i / 8.0", "0122010021122001210111001"),
    "real": ("(i / 8.0)::real", "1222102112122002111011100"),
    "float8": ("CASE i WHEN 1 THEN 'NaN' ELSE i * 1e300::float8 END", "0102011121122222001100222"),
    "text": ("repeat('plum ', i + 12) || 'ä'", "1112201002212202200021201"),
    "varchar": ("i::varchar", "2020012212000010221021210"),
    "char": ("i::char(5)", "2020012212000010221021210"),
    "name": ("i::text::name", "2020012212000010221021210"),
    "bytea": ("int4send(i)", "0010022201112011100111000"),
    "uuid": ("md5(i::text)::uuid", "0202111010021102222201222"),
    "date": ("date '2000-01-01' + i * 999", "1220221010202110110110202"),
    "time": ("time '12:00' + i * interval '1.5 s'", "1212222000210210102221110"),
    "timetz": ("timetz '12:00+02' + i * interval '1.5 s'", "2220012112210011021211220"),
    "timestamp": ("timestamp '2000-01-01' + i * interval '999 h'", "1100012100022011010110102"),
    "timestamptz": ("to_timestamp(946684800 + i * 999 * 3600)", "1100012100022011010110102"),
    "interval": ("i * interval '1 month 1 day 1 s'", "1212112212222122101221222"),
    "inet": ("inet '10.0.0.100' + i", "2102210111221001111100201"),
    "jsonb": ("jsonb_build_object('k', i)", "0112210210010100120122110"),
    "array": ("ARRAY[i, NULL, 7]", "0122212121012212220011200"),
    "range": ("int4range(i, 20)", "2002020022101200222000221"),
    "two columns": ("i % 2, i::text", "0121100012022211201122010"),
}


@pytest.mark.parametrize("name", KEYS)
def test_a_key_picks_its_segment(db3, name):
    key, segments = KEYS[name]
    columns = "a, b" if name == "two columns" else "a"
    db3.execute(f"CREATE TABLE t (i, {columns}) USING damson WITH (distributed_by = '{columns}')"
                f" AS SELECT i, {key} FROM generate_series(-12, 12) i")
    found = scalar(db3, "SELECT string_agg(damson.segment_id()::text, '' ORDER BY i) FROM t")
    assert found == segments


def test_names_meet_equal_text_in_a_hash_join(db3):
    db3.execute("CREATE TABLE a USING damson AS SELECT i::name k FROM generate_series(1, 50) i")
    db3.execute("CREATE TABLE b USING damson AS SELECT i::text k FROM generate_series(41, 90) i")
    for condition in ("a.k = b.k", "b.k = a.k"):
        query = f"SELECT count(*) FROM a JOIN b ON {condition}"
        assert scalar(db3, query) == 10
        assert "Hash Join" in str(db3.execute(f"EXPLAIN {query}").fetchall())
