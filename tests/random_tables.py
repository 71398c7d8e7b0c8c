"""Seeded tables for generated queries: random types, NULLs, placements, and hot and cold rows.

Every number is a small multiple of a quarter, so float sums are exact in any order.
"""

import random
from typing import NamedTuple, Sequence

NUMBER, STRING, DATE = "number", "string", "date"
WORDS = ["", "a", "a ", "ab", "b", "é", "zz", "a long word, not inline", "a long word, not short"]
DAYS = [f"2020-0{month}-1{day}" for month in (1, 2) for day in range(3)]
QUARTERS = [-1, 0, 0.25, 1, 1.5, 2, 3, 4]
CASELESS = "text COLLATE caseless"

DEFINITIONS = [
    "CREATE TYPE mood AS ENUM ('sad', 'glad')",
    "ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad'",
    "CREATE TYPE pair AS (n numeric, mood mood)",
    "CREATE DOMAIN duration AS interval",
    "CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
]


class Column(NamedTuple):
    type: str
    family: str  # values of one family can be compared with each other
    values: Sequence


USUAL_COLUMNS = {
    "s": Column("smallint", NUMBER, range(-1, 4)),
    "i": Column("int", NUMBER, range(-2, 8)),
    "b": Column("bigint", NUMBER, range(12)),
    "n": Column("numeric(6,2)", NUMBER, QUARTERS),
    "m": Column("numeric", NUMBER, [*QUARTERS, "1.0", "2.000", "NaN"]),
    "r": Column("real", NUMBER, QUARTERS),
    "f": Column("float8", NUMBER, [*QUARTERS, "-0", "NaN"]),
    "t": Column("text", STRING, WORDS),
    "c": Column("char(4)", STRING, WORDS[:7]),
    "v": Column("varchar(30)", STRING, WORDS),
    "d": Column("date", DATE, DAYS),
    "ts": Column("timestamp", DATE, [*DAYS, f"{DAYS[0]} 12:30", f"{DAYS[1]} 23:59:59.5"]),
}
# Each is a family of its own.
OTHER_TYPES = {
    "mood": ["sad", "calm", "glad"],
    "mood[]": ["{}", "{sad}", "{calm}", "{glad,sad}", "{glad,NULL}"],
    "pair": ["(1,sad)", "(1.0,sad)", "(1,calm)", "(0,glad)", "(,glad)", "(,)"],
    "interval": ["1 day", "24 hours", "1 mon", "30 days", "-1 hour", "0"],
    "duration": ["1 day", "24 hours", "2 days", "-1 hour"],
    "timetz": ["10:00+02", "09:00+01", "23:00-08", "00:00+00"],
    "timestamptz": ["2020-01-01 10:00+02", "2020-01-01 08:00+00", "1999-01-01", "infinity"],
    "numeric[]": ["{}", "{1}", "{1.0}", "{1,2}", "{{1,2}}", "{NULL}", "{-1}"],
    "jsonb": ["null", "1", "1.0", '"a"', "[]", "[1]", '{"a": 1}', '{"a": 1.0}', '{"b": []}'],
    "numrange": ["empty", "[1,2)", "[1.0,2)", "(1,2]", "(,1]", "[1,)"],
    "name": WORDS,
    '"char"': ["", "a", "B"],
    "oid": [0, 255, 256, 4294967295],
    "money": [-1, 0, 2.56, 1],
    "inet": ["10.0.0.1", "10.0.0.1/8", "10.0.0.0/9", "::1", "9.0.0.0/8"],
    "varbit": ["", "0", "00", "1", "01", "100000000"],
    "boolean": ["t", "f"],
    "bytea": ["", "\\x00", "\\x0000", "\\xff", "a long word, not inline"],
    "uuid": [f"{digit}0000000-0000-0000-0000-00000000000{digit}" for digit in "07f"],
    'text COLLATE "en-x-icu"': [*WORDS, "A", "B"],
    CASELESS: [*WORDS, "A", "B", "É"],
}
NOT_FOR_KEYS = {"money", "pair", "varbit", CASELESS}
OTHERS_PER_SEED = 4

PLACEMENTS = ["by id", "by i", "by i", "by i", "by b", "by i, b", "by n", "by m", "by f", "by t",
              "by c", "by d", "replicated", "replicated", "randomly", "heap",
              "by i in order of i", "by i in order of i", "by b in order of b, s"]
PARTITION_BOUNDS = ["FOR VALUES FROM (0) TO (2)", "FOR VALUES FROM (2) TO (5)", "DEFAULT"]
TABLE_ROWS = [3, 0, 1, 4, 6, 9, 14, 20, 30, 45, 1100, 2300]


class Tables:
    """t0, t1 and so on, which have the same columns."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.others = self.rng.sample(sorted(OTHER_TYPES), OTHERS_PER_SEED)
        self.columns = dict(USUAL_COLUMNS)
        for number, name in enumerate(self.others):
            self.columns[f"o{number}"] = Column(name, name, OTHER_TYPES[name])
        self.placements = PLACEMENTS + [
            f"by o{number}" for number, name in enumerate(self.others) if name not in NOT_FOR_KEYS]
        self.histories = {f"t{number}": list(self.history(f"t{number}", count))
                          for number, count in enumerate(TABLE_ROWS)}

    def statements(self):
        return DEFINITIONS + [step for history in self.histories.values() for step in history]

    def insert(self, table, ids, null_shares):
        def cell(column, share):
            return "NULL" if self.rng.random() < share else f"'{self.rng.choice(column.values)}'"

        rows = (", ".join([str(row), *map(cell, self.columns.values(), null_shares)])
                for row in ids)
        return f"INSERT INTO {table} VALUES ({'), ('.join(rows)})"

    def change(self, table):
        rng = self.rng
        name, column = rng.choice(list(self.columns.items()))
        rows = f"id % {rng.choice([3, 7, 50])} = 1"
        return rng.choice([
            f"DELETE FROM {table} WHERE {rows}",
            f"UPDATE {table} SET {name} = '{rng.choice(column.values)}' WHERE {rows}",
            f"UPDATE {table} SET i = i + 1 WHERE {rows}"])

    def history(self, table, count):
        rng = self.rng
        definition = ", ".join(f"{name} {column.type}" for name, column in self.columns.items())
        split = f" PARTITION BY RANGE ({rng.choice('isb')})" if rng.random() < 0.15 else ""
        placement = rng.choice(self.placements)
        yield f"CREATE TABLE {table} (id int, {definition}){split} /*{placement}*/"
        for number, bounds in enumerate(PARTITION_BOUNDS if split else []):
            yield f"CREATE TABLE {table}_{number} PARTITION OF {table} {bounds}"
        null_shares = [rng.choice([0, 0, 0.1, 0.1, 0.2, 0.4, 0.4, 1]) for _ in self.columns]
        cut = rng.choice([0, count // 3])
        for ids in filter(None, (range(cut), range(cut, count))):
            yield self.insert(table, ids, null_shares)
            if rng.random() < 0.5:
                yield f"VACUUM {table}"  # which makes the rows cold
            if rng.random() < 0.4:
                yield self.change(table)
        if rng.random() < 0.6:
            yield f"ANALYZE {table}"
