"""Seeded tables and queries whose answers do not depend on the plan.

Every number is a small multiple of a quarter, so float sums are exact in any order. A LIMIT comes
with an ORDER BY over all columns, and no expression can raise an error.
"""

import random
from typing import NamedTuple

NUMBER, STRING, DATE = FAMILIES = "number", "string", "date"
WORDS = ["", "a", "a ", "ab", "b", "é", "zz", "a long word, not inline", "a long word, not short"]
DAYS = [f"2020-0{month}-1{day}" for month in (1, 2) for day in range(3)]
QUARTERS = [-1, 0, 0.25, 1, 1.5, 2, 3, 4]

# name: (type, family, values)
COLUMNS = {
    "s": ("smallint", NUMBER, range(-1, 4)),
    "i": ("int", NUMBER, range(-2, 8)),
    "b": ("bigint", NUMBER, range(12)),
    "n": ("numeric(6,2)", NUMBER, QUARTERS),
    "m": ("numeric", NUMBER, [*QUARTERS, "1.0", "2.000", "NaN"]),
    "r": ("real", NUMBER, QUARTERS),
    "f": ("float8", NUMBER, [*QUARTERS, "-0", "NaN"]),
    "t": ("text", STRING, WORDS),
    "c": ("char(4)", STRING, WORDS[:7]),
    "v": ("varchar(30)", STRING, WORDS),
    "d": ("date", DATE, DAYS),
}
PLACEMENTS = ["by id", "by i", "by b", "by i, b", "by n", "by m", "by f", "by t", "by c", "by d",
              "replicated", "replicated", "randomly"]
TABLE_ROWS = [0, 1, 3, 4, 6, 9, 14, 20, 30, 45, 2100, 4500]
# Bounds the product of the sizes of a query's tables, and with it the oracle's work.
MOST_COMBINATIONS = 150_000


def table_statements(seed):
    rng = random.Random(seed)
    definition = ", ".join(f"{name} {column[0]}" for name, column in COLUMNS.items())
    for number, count in enumerate(TABLE_ROWS):
        placement = rng.choice(PLACEMENTS + ["by i"] * 3)
        yield f"CREATE TABLE t{number} (id int, {definition}) /*{placement}*/"
        null_shares = [rng.choice([0, 0, 0.1, 0.1, 0.2, 0.4, 0.4, 1]) for _ in COLUMNS]
        rows = [
            ", ".join([str(row)] + [
                "NULL" if rng.random() < share else f"'{rng.choice(column[2])}'"
                for column, share in zip(COLUMNS.values(), null_shares)])
            for row in range(count)]
        cut = rng.choice([0, count // 3])
        for part in filter(None, (rows[:cut], rows[cut:])):
            yield f"INSERT INTO t{number} VALUES ({'), ('.join(part)})"
        if rng.random() < 0.6:
            yield f"ANALYZE t{number}"


class Value(NamedTuple):
    text: str
    family: str


class Query(NamedTuple):
    text: str
    is_ordered: bool


class Generator:
    """Makes one query. A scope is a list of the Values that an expression may use."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.aliases = 0
        self.room = MOST_COMBINATIONS
        self.ctes = []

    def chance(self, share):
        return self.rng.random() < share

    def one_of(self, *choices):
        return self.rng.choice(choices)

    def alias(self):
        self.aliases += 1
        return f"x{self.aliases}"

    def families(self, most):
        return [self.one_of(NUMBER, NUMBER, *FAMILIES) for _ in range(self.rng.randint(1, most))]

    def constant(self, family):
        if family == NUMBER:
            return f"({self.rng.choice(QUARTERS)})"
        if family == STRING:
            return f"'{self.rng.choice(WORDS)}'::text"
        return f"date '{self.rng.choice(DAYS)}'"

    def column(self, scope, family):
        fitting = [value.text for value in scope if value.family == family]
        keys = [text for text in fitting if text.endswith((".i", ".b", ".id"))]
        if keys and self.chance(0.4):
            return self.rng.choice(keys)
        return self.rng.choice(fitting) if fitting else self.constant(family)

    def value(self, scope, family, depth=0):
        column = self.column(scope, family)
        if depth > 0 and self.chance(0.2):
            return self.scalar_subquery(scope, family, depth - 1)
        if self.chance(0.75):
            return column
        other = self.column(scope, family) if self.chance(0.6) else self.constant(family)
        if self.chance(0.25):
            otherwise = self.one_of("", f"ELSE {other}")
            return f"CASE WHEN {self.condition(scope, depth)} THEN {column} {otherwise} END"
        special = {
            NUMBER: [f"({column} + {other})", f"({column} - {other})", f"abs({column})",
                     f"length({self.column(scope, STRING)}::text)"],
            STRING: [f"({column} || {other})", f"substr({column}, 1, 1)", f"upper({column})"],
            DATE: [f"({column} + 1)"],
        }[family]
        return self.one_of(f"coalesce({column}, {other})", f"nullif({column}, {other})",
                           f"greatest({column}, {other})", self.constant(family), *special)

    def operator(self):
        return self.one_of("=", "=", "<>", "<", "<=", ">", ">=")

    def equality(self, left, right):
        shared = sorted({value.family for value in left} & {value.family for value in right})
        if not shared:
            return "true"
        family = NUMBER if NUMBER in shared and self.chance(0.6) else self.rng.choice(shared)
        return f"{self.column(left, family)} = {self.column(right, family)}"

    def condition(self, scope, depth=0):
        if depth > 0 and self.chance(0.45):
            return self.subquery_test(scope, depth - 1)
        if self.chance(0.25):
            parts = self.condition(scope, depth), self.condition(scope, depth)
            return f"{self.one_of('', '', 'NOT ')}({self.one_of(' OR ', ' AND ').join(parts)})"
        family = self.rng.choice(scope).family if scope else NUMBER
        value, constant = self.value(scope, family), self.constant(family)
        return "(" + self.one_of(
            f"{value} {self.operator()} {constant}",
            f"{value} {self.operator()} {self.column(scope, family)}",
            f"{value} {self.operator()} {self.column(scope, family)}",
            f"{value} IS {self.one_of('', 'NOT ')}NULL",
            f"{value} IS {self.one_of('', 'NOT ')}DISTINCT FROM {self.column(scope, family)}",
            f"{value} {self.one_of('', 'NOT ')}IN ({constant}, {self.constant(family)})",
            f"({value} < {constant}) IS NOT {self.one_of('TRUE', 'FALSE')}") + ")"

    def subquery_test(self, scope, depth):
        family = self.one_of(NUMBER, *FAMILIES)
        subject = self.value(scope, family)
        kind = self.one_of("exists", "exists", "in", "in", "quantified", "row", "scalar", "scalar")
        negation = self.one_of("", "NOT ")
        if kind == "scalar":
            return f"({subject} {self.operator()} {self.scalar_subquery(scope, family, depth)})"
        outer = scope if self.chance(0.8 if kind == "exists" else 0.3) else []
        rows = self.select([family, NUMBER] if kind == "row" else [family], depth, outer)
        if kind == "exists":
            return f"({negation}EXISTS ({rows}))"
        if kind == "quantified":
            return f"({negation}{subject} {self.operator()} {self.one_of('ANY', 'ALL')} ({rows}))"
        if kind == "row":
            subject = f"({subject}, {self.column(scope, NUMBER)})"
        return f"({subject} {negation}IN ({rows}))"

    def scalar_subquery(self, scope, family, depth):
        if self.chance(0.15):
            return f"({self.select([family], depth)} ORDER BY 1 LIMIT 1)"
        if self.chance(0.2):
            table, inner = self.table()
            key = self.column(scope, NUMBER) if self.chance(0.7) else "2"
            return f"(SELECT {self.column(inner, family)} FROM {table} WHERE id = {key})"
        source, inner = self.source(depth, self.one_of(1, 1, 2))
        where = self.where(inner, depth, scope if self.chance(0.6) else [])
        return f"(SELECT {self.aggregate(inner, family)} FROM {source}{where})"

    def aggregate(self, scope, family, distinct=None):
        """All DISTINCT aggregates of a query take the number `distinct`."""
        scope = scope + [Value(f"CASE WHEN {scope[0].text} IS NULL THEN 1 END", NUMBER)]
        argument = self.value(scope, family)
        only = f" FILTER (WHERE {self.condition(scope)})" if self.chance(0.2) else ""
        extreme = f"{self.one_of('min', 'max')}({argument}){only}"
        if family != NUMBER:
            return extreme
        if distinct and self.chance(0.5):
            return f"{self.one_of('count', 'sum')}(DISTINCT {distinct})"
        return self.one_of(
            extreme, f"count(*){only}", f"count({self.rng.choice(scope).text}){only}",
            f"sum({argument}){only}", f"floor(avg({argument}){only} * 8)")

    def table(self):
        number = self.rng.choice([n for n, rows in enumerate(TABLE_ROWS) if rows <= self.room]
                                 + [2, 3])
        self.room //= max(1, TABLE_ROWS[number])
        alias = self.alias()
        scope = [Value(f"{alias}.{name}", column[1]) for name, column in COLUMNS.items()]
        return f"t{number} {alias}", scope + [Value(f"{alias}.id", NUMBER)]

    def relation(self, depth):
        if self.ctes and self.chance(0.5):
            text, families, cost = self.rng.choice(self.ctes)
            if cost > self.room:
                return self.table()
            self.room //= cost
        elif depth > 0 and self.chance(0.3):
            families = self.families(4)
            text = f"({self.query(families, depth - 1).text})"
        else:
            return self.table()
        alias = self.alias()
        return f"{text} {alias}", [Value(f"{alias}.c{n}", it) for n, it in enumerate(families)]

    def source(self, depth, count):
        if count == 1:
            return self.relation(depth)
        left_count = self.rng.randint(1, count - 1)
        left, left_scope = self.source(depth, left_count)
        right, right_scope = self.source(depth, count - left_count)
        scope = left_scope + right_scope
        kind = self.one_of("INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL")
        keys = self.one_of(1, 1, 1, 2) if kind == "FULL" or self.chance(0.85) else 0
        terms = [self.equality(left_scope, right_scope) for _ in range(keys)]
        if not terms or (self.chance(0.3) and "true" not in terms):
            terms.append(self.condition(scope, depth if kind == "INNER" else 0))
        return f"({left} {kind} JOIN {right} ON {' AND '.join(terms)})", scope

    def where(self, scope, depth, outer):
        terms = [self.condition(scope, depth) for _ in range(self.one_of(0, 0, 1, 1, 1, 2))]
        if outer:
            terms.append(self.equality(scope, outer))
            if self.chance(0.25):
                terms.append(self.condition(scope + outer))
        self.rng.shuffle(terms)
        return f" WHERE {' AND '.join(terms)}" if terms else ""

    def select(self, families, depth, outer=()):
        source, scope = self.source(depth, self.one_of(1, 1, 2, 2, 3, 4) if depth else
                                    self.one_of(1, 1, 2))
        rest = self.where(scope, depth, list(outer))
        if self.chance(0.3):
            keys = self.rng.sample(scope, min(len(scope), self.one_of(0, 1, 1, 2)))
            distinct = self.column(scope, NUMBER) if self.chance(0.3) else None
            rest += f" GROUP BY {', '.join(key.text for key in keys)}" if keys else ""
            scope = keys + [Value(self.aggregate(scope, family, distinct), family)
                            for family in families]
            # A subquery may use the keys, but not the aggregates.
            if self.chance(0.3):
                rest += f" HAVING {self.condition(*self.one_of((scope, 0), (keys, depth)))}"
            depth = 0
        targets = [f"{self.value(scope, family, depth)} AS c{number}"
                   for number, family in enumerate(families)]
        distinct = "DISTINCT " if self.chance(0.15) else ""
        return f"SELECT {distinct}{', '.join(targets)} FROM {source}{rest}"

    def query(self, families, depth):
        text = self.select(families, depth)
        while self.chance(0.15):
            text += f" UNION {self.one_of('', 'ALL ')}{self.select(families, depth)}"
        if self.chance(0.7):
            return Query(text, False)
        order = [f"{number + 1}{self.one_of('', ' DESC')}{self.one_of('', ' NULLS FIRST')}"
                 for number in range(len(families))]
        self.rng.shuffle(order)
        limit = self.one_of("", " LIMIT 0", " LIMIT 1", " LIMIT 5", " LIMIT 5", " LIMIT 2050")
        offset = self.one_of("", "", "", " OFFSET 2")
        return Query(f"{text} ORDER BY {', '.join(order)}{limit}{offset}", True)

    def statement(self):
        definitions = []
        while self.chance(0.2):
            families, name, room = self.families(4), self.alias(), self.room
            self.room = 500
            body = self.query(families, self.one_of(0, 1)).text
            definitions.append(f"{name} AS {self.one_of('', 'MATERIALIZED ')}({body})")
            self.ctes.append((name, families, 500 // max(1, self.room)))
            self.room = room
        query = self.query(self.families(4), self.one_of(1, 1, 2))
        prefix = f"WITH {', '.join(definitions)} " if definitions else ""
        return Query(prefix + query.text, query.is_ordered)
