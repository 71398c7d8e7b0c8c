"""Seeded tables and queries whose values lie at the edges of each lane width.

A number's ends, its range, its square or its sum just fits or just crosses a width, so that each
narrow path is both taken and left. So do a string's length, the bytes that it shares with others,
and the size of its dictionary. A query may overflow, but only in values that every plan must
compute, so Damson must fail exactly when PostgreSQL does.
"""

import math
import random
from decimal import Context, Decimal
from typing import NamedTuple

from choices import Choices, part
from random_queries import SETTINGS, Query
from random_tables import NUMBER

# 119 bits and 18 digits are where the engine's numerics change their form.
LIMITS = [2 ** bits for bits in (7, 8, 15, 16, 31, 32, 63, 64, 119, 127, 128)] + [10 ** 18]
# A string keeps 4 bytes as a prefix and 12 inline, and is sorted by 8 at a time.
LENGTH_LIMITS = [1, 4, 8, 12, 16, 32, 64, 256]
DICTIONARY_LIMITS = [2, 16, 256, 1024, 10 ** 6]
BATCH_ROWS = 2048
TABLE_ROWS = [5, 40, 300, 2100, 6400]
SMALL_TABLES = 2
PLACEMENTS = ["by id", "by i", "by b", "randomly", "replicated", "by i in order of i",
              "by b in order of b", "by id in order of s", "by x", "by id in order of x, d"]


class Column(NamedTuple):
    type: str
    least: int  # these count units of the last digit
    most: int
    scale: int = 0
    form: str = "{}"  # makes the value from that number

    def spell(self, units):
        return f"{Decimal(units).scaleb(-self.scale, Context(prec=99)):f}"


def integer(name, bits):
    return Column(name, -2 ** (bits - 1), 2 ** (bits - 1) - 1)


def numeric(digits, scale):
    return Column(f"numeric({digits},{scale})", 1 - 10 ** digits, 10 ** digits - 1, scale)


NUMBERS = {"s": integer("smallint", 16), "i": integer("int", 32), "j": integer("int", 32),
           "b": integer("bigint", 64), "c": integer("bigint", 64), "p": numeric(12, 2),
           "q": numeric(18, 0), "r": numeric(18, 4), "w": numeric(40, 2),
           "m": Column("numeric", -10 ** 45, 10 ** 45)}
TIMES = {"d": Column("date", -2451545, 2145031948, form="date '2000-01-01' + ({})::int"),
         "e": Column("timestamp", -211813488000000000, 9223371331199999999,
                     form="timestamp '2000-01-01' + (({}) || ' us')::interval")}
COUNTED = {**NUMBERS, **TIMES}
STRINGS = {"x": Column("text", 0, 0), "y": Column("text", 0, 0)}
COLUMNS = {**COUNTED, **STRINGS}


class Spelling(NamedTuple):
    """Strings that differ only in a number, which lies between `head` and `tail`."""
    head: str
    digits: int
    tail: str
    count: int

    def of(self, number):
        digits = f"lpad(to_hex({number} % {self.count}), {self.digits}, '0')"
        return f"'{self.head}' || {digits} || '{self.tail}'"

    def example(self, number):
        return f"{self.head}{number % self.count:0{self.digits}x}{self.tail}"


class EdgeTables:
    """t0, t1 and so on. `pools` has the values of each column that are worth asking about."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.columns = COLUMNS
        self.pools = {}
        self.spellings = [self.spelling() for _ in range(3)]
        self.histories = {f"t{number}": list(self.history(f"t{number}", count))
                          for number, count in enumerate(TABLE_ROWS)}

    def statements(self):
        return [step for history in self.histories.values() for step in history]

    def edge(self, most, rows):
        rng = self.rng
        while True:
            limit = rng.choice([*LIMITS, 2 ** rng.randrange(1, 64), 2 ** rng.randrange(1, 24)])
            edge = rng.choice([limit, limit, limit, limit // 2, math.isqrt(limit),
                               math.isqrt(limit), limit // rows, limit // BATCH_ROWS])
            edge += rng.choice([-1, -1, 0, 0, 1])
            if 0 <= edge <= most:
                return edge

    def ends(self, column, rows):
        rng = self.rng
        edge = self.edge(column.most, rows)
        span = self.edge(column.most - column.least, rows)
        base = rng.choice([column.least, column.most - span, -(span + 1) // 2])
        return rng.choice([(0, edge), (0, edge), (-edge - 1, edge), (-edge, 0), (edge, edge),
                           (-edge, -edge), (base, base + span), (base, base + span)])

    def values(self, table, name, rows):
        """An expression of `id`. The tables share some ends, so that joins find rows."""
        rng, column = self.rng, COLUMNS[name]
        low, high = self.ends(column, rows)
        earlier = [pool for (_, other), pool in self.pools.items() if other == name]
        if earlier and rng.random() < 0.4:
            low, high = rng.choice(earlier)[:2]
        pool = [low, high, low + 1, high - 1, 0, -1, (low + high) // 2, rng.randint(low, high)]
        pool = [max(min(max(value, low), high, column.most), column.least) for value in pool]
        self.pools[table, name] = pool
        cells = [column.spell(value) for value in pool[:rng.choice([2, 4, 8])]]
        cells += rng.choice([[], [], [], ["NULL"], [cells[1]] * 30])
        if rng.random() < 0.3:
            step = max(1, (pool[1] - pool[0]) // rng.choice([rows, LIMITS[-2]]))
            cells += 3 * [f"least({cells[0]} + id * {column.spell(step)}::numeric, {cells[1]})"]
        value = column.form.format(
            f"(ARRAY[{', '.join(cells)}]::numeric[])[1 + {self.place()} % {len(cells)}]")
        if name in TIMES and rng.random() < 0.3:
            return f"CASE id % 97 WHEN 1 THEN 'infinity' WHEN 2 THEN '-infinity' ELSE {value} END"
        return value

    def place(self):
        return self.rng.choice(["id", f"id / {self.rng.randint(2, 50)}", "abs(hashint4(id) / 2)"])

    def spelling(self):
        rng = self.rng
        length, shared, count = (rng.choice(limits) + rng.choice([-1, 0, 1])
                                 for limits in (LENGTH_LIMITS, LENGTH_LIMITS, DICTIONARY_LIMITS))
        digits = len(f"{count - 1:x}")
        filler = "".join(rng.choices("ab0", k=max(0, length - digits)))
        return Spelling(filler[:shared], digits, filler[shared:], count)

    def strings(self, table, name):
        rng = self.rng
        spelling = rng.choice(self.spellings)
        self.pools[table, name] = [spelling.example(number) for number in (0, 1, 255, 256, -1)]
        form = rng.choice(["{0}", "{0}", "{0}", "left({0}, {1} - id % 3)",
                           "{0} || repeat('é', id % 2)", "CASE WHEN id % 11 > 0 THEN {0} END"])
        return form.format(spelling.of(self.place()), len(spelling.example(0)))

    def history(self, table, count):
        rng = self.rng
        definition = ", ".join(f"{name} {column.type}" for name, column in COLUMNS.items())
        values = ", ".join([*(self.values(table, name, count) for name in COUNTED),
                            *(self.strings(table, name) for name in STRINGS)])
        yield f"CREATE TABLE {table} (id int, {definition}) /*{rng.choice(PLACEMENTS)}*/"
        yield f"INSERT INTO {table} SELECT id, {values} FROM generate_series(0, {count - 1}) id"
        if rng.random() < 0.8:
            yield f"VACUUM {table}"
        if rng.random() < 0.2:
            yield f"DELETE FROM {table} WHERE id % 7 = 3"
        if rng.random() < 0.6:
            yield f"ANALYZE {table}"


class EdgeGenerator(Choices):
    """Makes one query. A scope lists the tables that it reads, which go by their own names."""

    def __init__(self, tables, source):
        super().__init__(source)
        self.tables = tables

    @part
    def column(self, scope, among=NUMBERS):
        return f"{self.one_of(*scope)}.{self.one_of(*among)}"

    def family(self):
        return self.one_of(NUMBERS, NUMBERS, NUMBERS, NUMBERS, TIMES, STRINGS)

    @part
    def near(self, column):
        table, name = column.split(".")
        example = self.one_of(*self.tables.pools[table, name])
        if name in STRINGS:
            return f"'{self.one_of(example, example, example[:-1], example + '0')}'"
        units, kind = example + self.one_of(0, 0, 1, -1), COLUMNS[name]
        if self.chance(0.2):
            units = self.one_of(1, -1) * self.one_of(*LIMITS) + self.one_of(0, -1)
        if name in TIMES:
            units = min(max(units, kind.least), kind.most)
        return f"({kind.form.format(kind.spell(units))})"

    @part
    def pattern(self, column):
        text, length = self.near(column).strip("'"), self.one_of(*LENGTH_LIMITS) + self.draw(2)
        return self.one_of("{0}%", "%{1}", "%{1}%", "{0}%{1}", "%{0}%{1}%", "_{2}").format(
            text[:length], text[-length:], text[1:])

    @part
    def condition(self, scope):
        family = self.family()
        column = self.column(scope, family)
        forms = ["{0} {op} {1}", "{0} {op} {1}", "{0} BETWEEN {1} AND {2}", "{0} IN ({1}, {2})",
                 "{0} {op} {other}", "({0} {op} {1} OR {0} IS NULL)"]
        if family is NUMBERS:
            forms += ["{0} IN ({1}, {2}, 0)", "{0}::numeric * {other} {op} {1}::numeric * {2}",
                      "{0}::numeric + {other} {op} {1}"]
        if family is STRINGS:
            forms += 3 * [f"{column} {self.one_of('', 'NOT ')}LIKE '{self.pattern(column)}'"]
        return self.one_of(*forms).format(
            column, self.near(column), self.near(column), other=self.column(scope, family),
            op=self.one_of("<", "<=", ">", ">=", "=", "<>"))

    @part
    def operand(self, scope):
        column = self.column(scope)
        is_integer = not COLUMNS[column[-1]].type.startswith("numeric")
        return column + (self.one_of("", "", "::bigint", "::numeric") if is_integer else "")

    @part
    def value(self, scope, depth):
        if depth == 0 or not self.chance(0.7):
            return self.operand(scope)
        left = self.value(scope, depth - 1)
        right = self.one_of(left, self.operand(scope), self.operand(scope),
                            self.near(self.column(scope)), "1", "2")
        return self.one_of(
            *2 * ["({0} + {1})", "({0} - {1})", "({0} * {1})"],
            "({0} * (1 - {1}))", "({0} / nullif({1}, 0))", "({0} % nullif({1}, 0))", "(-{0})",
            "abs({0})", "round({0}::numeric, -1)", "greatest({0}, {1})", "{0}::{narrow}",
            "CASE WHEN {0} > 0 THEN {0} ELSE {1} END").format(
                left, right, narrow=self.one_of("bigint", "int", "smallint", "numeric(18,2)"))

    @part
    def aggregate(self, scope):
        form = self.one_of("sum({})", "sum({})", "sum({})", "avg({})", "min({})", "max({})",
                           "count(DISTINCT {})")
        family = NUMBERS if form[:3] in ("sum", "avg") else self.family()
        argument = self.value(scope, 2) if family is NUMBERS else self.column(scope, family)
        return form.format(argument)

    @part
    def source(self):
        """Its FROM and WHERE clauses, and its scope."""
        names = list(self.tables.histories)
        table = self.one_of(*names, *names[SMALL_TABLES:])
        terms = [self.condition([table]) for _ in range(self.one_of(0, 0, 1, 1, 2))]
        text, scope = table, [table]
        if self.chance(0.3):
            is_semi = self.chance(0.5)
            other = self.one_of(*(name for name in (names if is_semi else names[:SMALL_TABLES])
                                  if name != table))
            family = self.family()
            key = self.column([table], family)
            match = f"{key} = {self.one_of(f'{other}.{key[-1]}', self.column([other], family))}"
            if is_semi:
                terms.append(f"{self.one_of('', 'NOT ')}EXISTS (SELECT FROM {other} WHERE {match})")
            else:
                text, scope = f"{table} {self.one_of('', 'LEFT ')}JOIN {other} ON {match}", [
                    table, other]
        return f"FROM {text}{' WHERE ' if terms else ''}{' AND '.join(terms)}", scope

    def statement(self):
        settings = {name: self.one_of(*values) for name, values in SETTINGS.items()}
        source, scope = self.source()
        keys = [self.column(scope, self.family()) for _ in range(1 + self.draw(3))]
        kind = self.one_of("total", "total", "groups", "groups", "rows", "top", "window")
        if kind == "total":
            targets, rest = [self.aggregate(scope) for _ in keys], ""
        elif kind == "groups":
            targets = [*keys, "count(*)", self.aggregate(scope)]
            rest = f" GROUP BY {', '.join(keys)}"
        elif kind == "rows":
            targets, rest = ["count(*)", self.value(scope, 2)], " GROUP BY 2"
        elif kind == "top":
            order = ", ".join(f"{at + 1}{self.one_of('', ' DESC')}" for at in range(len(keys)))
            targets = keys
            rest = f" GROUP BY {', '.join(keys)}" * self.draw(2) + f" ORDER BY {order} LIMIT 30"
        else:
            over = f"OVER ({self.one_of('', f'PARTITION BY {keys[-1]} ')}ORDER BY {keys[0]})"
            source = (f"FROM (SELECT sum({self.value(scope, 1)}) {over} AS total,"
                      f" rank() {over} AS place {source}) ranked")
            targets, rest = ["sum(total)", "min(total)", "sum(place)"], ""
        return Query(f"SELECT {', '.join(targets)} {source}{rest}", kind == "top",
                     [NUMBER] * len(targets), settings, fails_alike=True)
