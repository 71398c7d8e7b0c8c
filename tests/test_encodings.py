"""Databases whose encoding is not UTF-8 give what they give with heap tables."""

import pytest

from harness import text_rows, with_storage

QUERIES = [
    "SELECT coalesce(c, e), CASE WHEN id = 1 THEN e ELSE c END, c::bpchar FROM t ORDER BY id",
    "SELECT c FROM t UNION ALL SELECT e FROM t ORDER BY 1",
    "SELECT upper(s), length(s), left(s, 1), s || c, s LIKE '_a_', s ~ '^.a' FROM t ORDER BY id",
]


@pytest.mark.parametrize("encoding", ["LATIN1", "EUC_JP"])
def test_characters_are_counted_in_the_database_encoding(cluster, encoding):
    table = "CREATE TABLE t (id int, c char(4), e char(6), s text) /*by id*/"
    answers = []
    with cluster.connect() as admin:
        admin.execute(f"CREATE DATABASE encoded TEMPLATE template0 ENCODING {encoding} LOCALE 'C'")
        try:
            with cluster.connect("encoded", client_encoding="UTF8") as db:
                db.execute("CREATE EXTENSION IF NOT EXISTS damson")
                for definition in (table + " USING heap", with_storage(table)):
                    db.execute(definition)
                    with db.cursor().copy("COPY t FROM STDIN") as copy:
                        copy.write("1\t§°\té\t°a§\n2\ta\t°°°°°°\tx\n3\t°°°°  \t\\N\té\n")
                    answers.append([text_rows(db, query) for query in QUERIES])
                    db.execute("DROP TABLE t")
        finally:
            admin.execute("DROP DATABASE encoded (FORCE)")
    assert answers[1] == answers[0]
