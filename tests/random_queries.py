"""Seeded queries whose answers do not depend on the plan.

Whatever depends on the order of rows comes with an order over all the values that are shown, and no
expression can raise an error.
"""

from typing import NamedTuple

from choices import Choices, part
from random_tables import DATE, DAYS, NUMBER, OTHER_TYPES, QUARTERS, STRING, TABLE_ROWS, WORDS

# Bounds the product of the sizes of a query's tables, and with it the oracle's work.
MOST_COMBINATIONS = 30_000
WITHOUT_MIN = {"pair", "duration", "jsonb", "numrange", "name", '"char"', "varbit", "boolean",
               "bytea", "uuid"}
SETTINGS = {
    "damson.threads": ["1", "2", "3"],
    "damson.join_distribution": ["auto", "broadcast", "partitioned"],
    "damson.runtime_filters": ["on", "on", "off"],
    "damson.broadcast_limit": ["100MB", "100MB", "1kB"],
    "damson.memory_limit": ["4GB", "4GB", "64kB", "1MB"],
}
# {0} and {1} are values of the family, {text} is a string, and {day} a date or a timestamp.
FUNCTIONS = {
    NUMBER: ["({0} + {1})", "({0} - {1})", "abs({0})", "length({text}::text)", "floor({0})",
             "ceil({0})", "trunc({0})", "{0}::numeric(5,0)::float8", "sign({0} + 0.0)",
             "strpos({text}, 'a')", "extract(dow FROM {day})", "extract(day FROM {day})"],
    STRING: ["({0} || {1})", "substr({0}, 1, 1)", "upper({0})", "lower({0})", "trim({0})",
             "left({0}, -1)", "right({0}, 2)", "replace({0}, 'a', {1})", "length({0}::text)::text"],
    DATE: ["({0}::date + 1)", "({0} + interval '1 mon 1 hour')", "{0}::date",
           "date_trunc('week', {0}::timestamp)"],
}
FRAME_STARTS = ["UNBOUNDED PRECEDING", "CURRENT ROW", "1 PRECEDING", "2 PRECEDING"]
FRAME_ENDS = ["CURRENT ROW", "UNBOUNDED FOLLOWING", "1 FOLLOWING"]
EXCLUSIONS = ["", "", "", " EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"]


class Value(NamedTuple):
    text: str
    family: str


class Query(NamedTuple):
    text: str
    is_ordered: bool
    families: list
    settings: dict = {}
    fails_alike: bool = False  # under any plan, if a value overflows


class Generator(Choices):
    """Makes one query. A scope is a list of the Values that an expression may use, and `outer` is
    the scope of the queries around a subquery."""

    def __init__(self, tables, source):
        super().__init__(source)
        self.tables = tables
        self.aliases = 0
        self.room = MOST_COMBINATIONS
        self.ctes = []

    def alias(self):
        self.aliases += 1
        return f"x{self.aliases}"

    def family(self):
        return self.one_of(NUMBER, NUMBER, NUMBER, NUMBER, STRING, DATE, *self.tables.others)

    @part
    def families(self, most):
        return [self.family() for _ in range(1 + self.draw(most))]

    def constant(self, family):
        if family == NUMBER:
            return f"({self.one_of(*QUARTERS)})"
        if family == STRING:
            return f"'{self.one_of(*WORDS)}'::text"
        if family == DATE:
            return f"date '{self.one_of(*DAYS)}'"
        return f"('{self.one_of(*OTHER_TYPES[family])}'::{family})"

    @part
    def column(self, scope, family):
        fitting = [value.text for value in scope if value.family == family]
        keys = [text for text in fitting if text.endswith((".i", ".b", ".id"))]
        if not fitting:
            return self.constant(family)
        return self.one_of(*(keys if keys and self.chance(0.4) else fitting))

    def operand(self, scope, family, first):
        """Sometimes `first` again: x = x and x - x invite shortcuts that are wrong for NULL."""
        return first if self.chance(0.12) else self.column(scope, family)

    @part
    def value(self, scope, family, depth=0):
        if depth > 0 and self.chance(0.2):
            return self.scalar_subquery(scope, family, depth - 1)
        column = self.column(scope, family)
        if not self.chance(0.25):
            return column
        other = self.constant(family) if self.chance(0.4) else self.operand(scope, family, column)
        if self.chance(0.25):
            otherwise = self.one_of("", f"ELSE {other} ")
            return f"CASE WHEN {self.condition(scope, depth)} THEN {column} {otherwise}END"
        form = self.one_of("coalesce({0}, {1})", "nullif({0}, {1})", "greatest({0}, {1})",
                           "least({0}, {1})", "{1}", *FUNCTIONS.get(family, []))
        return form.format(column, other, text=self.column(scope, STRING),
                           day=self.column(scope, DATE))

    def operator(self):
        return self.one_of("=", "=", "<>", "<", "<=", ">", ">=")

    @part
    def equality(self, left, right):
        shared = sorted({value.family for value in left} & {value.family for value in right})
        if not shared:
            return "true"
        family = self.one_of(*shared) if NUMBER not in shared or self.chance(0.45) else NUMBER
        return f"{self.column(left, family)} = {self.column(right, family)}"

    @part
    def condition(self, scope, depth=0):
        if depth > 0 and self.chance(0.45):
            return self.subquery_test(scope, depth - 1)
        if self.chance(0.25):
            first = self.condition(scope, depth)
            parts = first, (self.one_of("NOT ", "") + first if self.chance(0.12) else
                            self.condition(scope, depth))
            return f"{self.one_of('', '', 'NOT ')}({self.one_of(' OR ', ' AND ').join(parts)})"
        family = self.one_of(*scope).family if scope else NUMBER
        form = self.one_of(
            "{value} IS {no}NULL", "{value} {op} {constant}", "{value} {op} {other}",
            "{value} {op} {other}", "{value} IS {no}DISTINCT FROM {other}",
            "{value} {no}IN ({constant}, {second})", "({value} < {constant}) IS {no}TRUE",
            "({value}, {number}) {op} ({other}, 1)",
            *(["{value} {no}LIKE 'a%'", "{value} {no}ILIKE '%É'"] if family == STRING else []))
        value = self.value(scope, family)
        return "(" + form.format(
            value=value, other=self.operand(scope, family, value), op=self.operator(),
            constant=self.constant(family), second=self.constant(family),
            number=self.column(scope, NUMBER), no=self.one_of("", "NOT ")) + ")"

    def subquery(self, families, depth, outer):
        if self.chance(0.25):
            return self.query(families, depth, outer).text
        return self.select(families, depth, outer)

    @part
    def subquery_test(self, scope, depth):
        family = self.family()
        subject = self.value(scope, family)
        kind = self.one_of("exists", "exists", "in", "in", "quantified", "row", "scalar", "scalar")
        negation = self.one_of("", "NOT ")
        if kind == "scalar":
            return f"({subject} {self.operator()} {self.scalar_subquery(scope, family, depth)})"
        outer = scope if self.chance(0.8 if kind == "exists" else 0.3) else []
        rows = self.subquery([family, NUMBER] if kind == "row" else [family], depth, outer)
        if kind == "exists":
            return f"({negation}EXISTS ({rows}))"
        if kind == "quantified":
            return f"({negation}{subject} {self.operator()} {self.one_of('ANY', 'ALL')} ({rows}))"
        if kind == "row":
            subject = f"({subject}, {self.column(scope, NUMBER)})"
        return f"({subject} {negation}IN ({rows}))"

    @part
    def scalar_subquery(self, scope, family, depth):
        outer = scope if self.chance(0.6) else []
        if self.chance(0.2):
            return f"({self.select([family], depth, outer)} ORDER BY 1 LIMIT 1)"
        if self.chance(0.2):
            table, inner = self.table()
            key = self.column(outer, NUMBER)
            return f"(SELECT {self.column(inner, family)} FROM {table} WHERE id = {key})"
        source, inner = self.source(depth, self.one_of(1, 1, 2), outer)
        where = self.where(inner, depth, outer)
        return f"(SELECT {self.aggregate(inner, family)} FROM {source}{where})"

    def only(self, scope):
        return f" FILTER (WHERE {self.condition(scope)})" if self.chance(0.2) else ""

    def plain_aggregates(self, scope, family, suffix):
        """Those that can also be window functions."""
        argument = self.value(scope, family)
        if family in WITHOUT_MIN:
            return []
        extremes = [f"min({argument}){suffix}", f"max({argument}){suffix}"]
        if family != NUMBER:
            return extremes
        return [f"count(*){suffix}", f"count({self.one_of(*scope).text}){suffix}", *extremes,
                f"sum({argument}){suffix}", f"floor(avg({argument}){suffix} * 8)"]

    @part
    def aggregate(self, scope, family):
        only = self.only(scope)
        plain = self.plain_aggregates(scope, family, only)
        if plain and not self.chance(0.3):
            return self.one_of(*plain)
        argument = self.value(scope, family)
        order = f"ORDER BY {argument}{self.one_of('', ' DESC')}"
        forms = [f"percentile_disc(0.5) WITHIN GROUP ({order}){only}"]
        if not family.endswith("[]"):
            distinct = self.one_of("", "DISTINCT ")
            forms.append(f"(array_agg({distinct}{argument} {order}){only})[{1 + self.draw(2)}]")
        if family == NUMBER:
            other = self.value(scope, self.one_of(*scope).family)
            forms += 2 * [f"count(DISTINCT {other}){only}", f"sum(DISTINCT {argument}){only}"]
            forms.append(f"count(DISTINCT ({other}, {argument})){only}")
        return self.one_of(*forms)

    def direction(self):
        return self.one_of("", " DESC") + self.one_of("", "", " NULLS FIRST", " NULLS LAST")

    def window(self, scope, keys, unit):
        partition = self.some_of(scope, self.draw(3))
        clause = f"PARTITION BY {', '.join(key.text for key in partition)} " if partition else ""
        if not keys:
            return clause.strip()
        clause += f"ORDER BY {', '.join(key.text + self.direction() for key in keys)}"
        if not self.chance(0.6):
            return clause
        takes_offsets = unit != "RANGE" or [key.family for key in keys] == [NUMBER]
        start, end = (self.one_of(*(bounds if takes_offsets else bounds[:2]))
                      for bounds in (FRAME_STARTS, FRAME_ENDS))
        return f"{clause} {unit} BETWEEN {start} AND {end}{self.one_of(*EXCLUSIONS)}"

    @part
    def window_call(self, scope, family, total):
        """`total` is the query's one window that tells apart all rows that differ."""
        by_row = family in WITHOUT_MIN or self.chance(0.5)
        over = " OVER ({})".format(total if by_row else self.window(
            scope, self.some_of(scope, self.draw(3)), self.one_of("RANGE", "GROUPS")))
        forms = self.plain_aggregates(scope, family, self.only(scope) + over)
        if family == NUMBER:
            forms += [f"rank(){over}", f"dense_rank(){over}", f"floor(cume_dist(){over} * 8)"]
        if by_row:
            argument = self.value(scope, family)
            forms += [f"{call}{over}" for call in (
                f"lag({argument})", f"lead({argument}, 2)", f"first_value({argument})",
                f"nth_value({argument}, 2)", *(["row_number()", "ntile(3)"] * (family == NUMBER)))]
        return self.one_of(*forms)

    @part
    def table(self):
        number = self.one_of(*[n for n, rows in enumerate(TABLE_ROWS) if rows <= max(4, self.room)])
        self.room //= max(1, TABLE_ROWS[number])
        alias = self.alias()
        scope = [Value(f"{alias}.{name}", it.family) for name, it in self.tables.columns.items()]
        return f"t{number} {alias}", [Value(f"{alias}.id", NUMBER)] + scope

    def named(self, text, families):
        alias = self.alias()
        return f"{text} {alias}", [Value(f"{alias}.c{n}", it) for n, it in enumerate(families)]

    @part
    def set_function(self, scope, family):
        self.room //= 2
        counters = [value.text for value in scope if value.text.endswith((".i", ".s"))]
        if family == NUMBER and counters and self.chance(0.5):
            return f"generate_series(2, {self.one_of(*counters)})"
        if family.endswith("[]"):
            return f"coalesce({self.value(scope, family)})"
        return f"unnest(ARRAY[{self.value(scope, family)}, {self.value(scope, family)}])"

    @part
    def relation(self, depth, outer):
        if depth > 0 and self.chance(0.3):
            families = self.families(4)
            visible = outer if outer and self.chance(0.4) else []
            return self.named(f"({self.query(families, depth - 1, visible).text})", families)
        if self.ctes and self.chance(0.5):
            name, families, cost = self.one_of(*self.ctes)
            if cost <= self.room:
                self.room //= cost
                return self.named(name, families)
        return self.table()

    @part
    def lateral(self, depth, scope):
        families = self.families(2)
        if self.chance(0.6):
            return self.named(f"LATERAL ({self.subquery(families, depth, scope)})", families)
        family = NUMBER if families[0] == "pair" else families[0]
        text, columns = self.named(self.set_function(scope, family), [family])
        return f"{text} (c0)", columns

    @part
    def source(self, depth, count, outer):
        if count == 1:
            return self.relation(depth, outer)
        left_count = 1 + self.draw(count - 1)
        left, left_scope = self.source(depth, left_count, outer)
        kind = self.one_of("INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL")
        is_lateral = depth > 0 and kind in ("INNER", "LEFT") and self.chance(0.25)
        right, right_scope = (self.lateral(depth - 1, left_scope) if is_lateral else
                              self.source(depth, count - left_count, outer))
        scope = left_scope + right_scope
        has_keys = kind == "FULL" or not self.chance(0.7 if is_lateral else 0.15)
        terms = [self.equality(left_scope, right_scope)
                 for _ in range(self.one_of(1, 1, 1, 2) * has_keys)]
        if self.chance(0.3 if terms else 0.8) and "true" not in terms:
            visible = scope + outer if self.chance(0.2) else scope
            terms.append(self.condition(visible, depth if kind == "INNER" else 0))
        return f"({left} {kind} JOIN {right} ON {' AND '.join(terms) or 'true'})", scope

    @part
    def where(self, scope, depth, outer):
        terms = [self.condition(scope, depth) for _ in range(self.one_of(0, 0, 1, 1, 1, 2))]
        if outer and self.chance(0.8):
            terms.insert(self.draw(len(terms) + 1), self.equality(scope, outer))
        if outer and self.chance(0.3):
            terms.append(self.condition(scope + outer, depth if self.chance(0.3) else 0))
        return f" WHERE {' AND '.join(terms)}" if terms else ""

    @part
    def grouping(self, scope, families, depth):
        """The clauses, and the scope above them."""
        keys = self.some_of(scope, self.one_of(0, 1, 1, 2, 3))
        listed = ", ".join(key.text for key in keys)
        above = keys + [Value(self.aggregate(scope, family), family) for family in families]
        clauses = f" GROUP BY {listed}" if keys else ""
        if keys and self.chance(0.3):
            first, last = keys[0].text, keys[-1].text
            clauses = " GROUP BY " + self.one_of(
                f"ROLLUP ({listed})", f"CUBE ({listed})", f"{first}, ROLLUP ({listed})",
                f"GROUPING SETS (({listed}), ({last}), ({last}))")
            above.append(Value(f"grouping({listed})", NUMBER))
            self.room //= 4
        if self.chance(0.3):  # A subquery may use the keys, but not the aggregates.
            clauses += f" HAVING {self.condition(*self.one_of((above, 0), (keys, depth)))}"
        return clauses, above

    @part
    def windows(self, scope, families):
        scope = self.some_of(scope, 1 + self.draw(3))
        total = self.window(scope, scope, "ROWS")
        return [self.window_call(scope, family, total) if number == 0 or self.chance(0.5) else
                self.value(scope, family) for number, family in enumerate(families)]

    @part
    def select(self, families, depth, outer):
        count = self.one_of(1, 1, 2, 2, 3, 4) if depth else self.one_of(1, 1, 2)
        source, scope = self.source(depth, count, outer)
        rest = self.where(scope, depth, outer)
        if self.chance(0.3):
            clauses, scope = self.grouping(scope, families, depth)
            rest, depth = rest + clauses, 0
        elif outer and self.chance(0.2):
            scope = scope + outer
        if self.chance(0.15):
            values = self.windows(scope, families)
        else:
            values = [self.set_function(scope, family) if self.chance(0.03) else
                      self.value(scope, family, depth) for family in families]
        targets = ", ".join(f"{value} AS c{number}" for number, value in enumerate(values))
        return f"SELECT {'DISTINCT ' if self.chance(0.15) else ''}{targets} FROM {source}{rest}"

    @part
    def query(self, families, depth, outer):
        text = self.select(families, depth, outer)
        is_plain = not text.startswith("SELECT DISTINCT")
        while self.chance(0.15):
            operation = self.one_of("UNION", "UNION", "INTERSECT", "EXCEPT")
            text += f" {operation} {self.one_of('', 'ALL ')}{self.select(families, depth, outer)}"
            is_plain = False
        if not self.chance(0.35):
            return Query(text, False, families)
        positions = self.some_of(range(1, len(families) + 1), len(families))
        if is_plain and self.chance(0.25):
            text = text.replace("SELECT", f"SELECT DISTINCT ON ({positions[0]})", 1)
        order = ", ".join(f"{position}{self.direction()}" for position in positions)
        offset = self.one_of("", "", "", " OFFSET 2")
        limit = self.one_of("", " LIMIT 0", " LIMIT 1", " LIMIT 5", " LIMIT 5", " LIMIT 2050",
                            " FETCH FIRST 2 ROWS WITH TIES")
        return Query(f"{text} ORDER BY {order}{offset}{limit}", True, families)

    @part
    def cte(self):
        families, name, room = self.families(4), self.alias(), self.room
        self.room = 500
        body = self.query(families, self.one_of(0, 1), []).text
        self.ctes.append((name, families, 500 // max(1, self.room)))
        self.room = room
        return f"{name} AS {self.one_of('', 'MATERIALIZED ')}({body})"

    def statement(self):
        settings = {name: self.one_of(*values) for name, values in SETTINGS.items()}
        definitions = [self.cte() for _ in range(self.one_of(*7 * [0], 1, 1, 2))]
        query = self.query(self.families(4), self.one_of(1, 1, 2), [])
        prefix = f"WITH {', '.join(definitions)} " if definitions else ""
        return query._replace(text=prefix + query.text, settings=settings)
