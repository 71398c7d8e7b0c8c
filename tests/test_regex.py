"""Seeded regular expressions must match, capture and replace as PostgreSQL's do."""

import os
import random

import psycopg
import pytest
from psycopg import sql

from harness import text_rows

PATTERNS = int(os.environ.get("DAMSON_REGEX_PATTERNS", "150"))
ATOMS = [*"aaabbc/A.é ", r"\.", r"\d", r"\w", r"\S", r"\s", r"\n", "[ab]", "[^a]", "[^/]", "[a-c1]",
         "[-b]", "[[:upper:]/]", r"[^\d-]"]
QUANTIFIERS = ["", "", "", "", "*", "*", "+", "?", "?", "{2}", "{0,2}", "{1,}"]
ODDITIES = [*"^$*?{}[]()|\\-", r"\1", r"\y", "(?=a)", "{0}", "{3,2}", "[b-a]", "[é]"]
USES = ["t ~ {}", "t !~* {}", "substring(t FROM {})", "regexp_replace(t, {}, '')",
        r"regexp_replace(t, {}, '<\&\\>', 'g')", r"regexp_replace(t, {}, '<\1>', 'ig')",
        r"regexp_replace(t, {}, '\2|\1')"]


def sequence(rng, depth):
    def atom():
        if depth > 1 or rng.random() < 0.65:
            return rng.choice(ATOMS) + rng.choice(QUANTIFIERS)
        inner = "|".join(sequence(rng, depth + 1) for _ in range(rng.choice([1, 1, 2])))
        return f"({rng.choice(['', '', '?:'])}{inner}){rng.choice(['', rng.choice(QUANTIFIERS)])}"

    return "".join(atom() for _ in range(rng.randint(0 if depth else 1, 4 - depth)))


def pattern(rng):
    text = rng.choice(["", "", "^"]) + sequence(rng, 0) + rng.choice(["", "", "$"])
    cut = rng.randint(0, len(text))
    return text[:cut] + (rng.choice(ODDITIES) if rng.random() < 0.2 else "") + text[cut:]


def outcome(db, query):
    try:
        return text_rows(db, query)
    except psycopg.DataError as error:
        return error.sqlstate


@pytest.mark.parametrize("cluster", [0], indirect=True, ids=["0seg"])
def test_patterns_agree_with_postgresql(twins):
    rng = random.Random(1)
    texts = ["".join(rng.choices("aaaabbbc/A1é .\n", k=length % 9)) for length in range(120)]
    twins.execute("CREATE TABLE words (id int, t text) /*by id*/")
    rows = ", ".join(f"({number}, '{text}')" for number, text in enumerate(texts))
    twins.execute(f"INSERT INTO words VALUES {rows}, (-1, NULL)")
    kernels = 0
    for _ in range(PATTERNS):
        quoted = sql.Literal(pattern(rng)).as_string(twins.db)
        query = f"SELECT id, t, {', '.join(USES).format(*[quoted] * len(USES))} FROM words"
        expected = outcome(twins.heap, f"{query} ORDER BY id")
        assert outcome(twins.db, f"{query} ORDER BY id") == expected, quoted
        plan = text_rows(twins.db, f"EXPLAIN SELECT count(*) FROM words WHERE t ~ {quoted}")
        kernels += "Host Calls" not in str(plan)
    assert kernels > PATTERNS * 0.7
