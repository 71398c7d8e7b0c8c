"""Seeded transactions of writes whose effects do not depend on the plan.

A new value uses a joined row only if no other row can match. Ids stay unique or NULL for as long as
a later write can see them, so no subquery by id fails, and no order of rows breaks a unique index.
"""

import re
from typing import NamedTuple

from choices import part
from random_queries import MOST_COMBINATIONS, SETTINGS, Generator, Query, Value
from random_tables import NUMBER, TABLE_ROWS, Tables

SMALL_COLUMN = re.compile(r"x\d+\.[sibn]")
# It skips some rows, and changes the most common key of others.
TRIGGER_FUNCTION = """
    CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF old.s = 2 THEN RETURN NULL; END IF;
        new.i := coalesce(new.s, new.i);
        RETURN new;
    END $$"""


class WriteTables(Tables):
    """Tables, some of which have indexes, defaults, triggers, or dropped or generated columns."""

    def __init__(self, seed):
        self.keys = {}  # of each table, the columns that choose a row's segment or partition
        self.indexed = {}
        self.unique = {}
        super().__init__(seed)

    def statements(self):
        return [TRIGGER_FUNCTION, *super().statements()]

    def history(self, table, count):
        creation, *steps = super().history(table, count)
        keys = re.findall(r"(?:RANGE \(|/\*by )(\w+(?:, \w+)*)", creation)
        self.keys[table] = [name for listed in keys for name in listed.split(", ")]
        self.indexed[table] = self.rng.sample(["id", *self.columns], self.rng.choice([0, 0, 1, 2]))
        steps += [f"CREATE INDEX ON {table} ({name})" for name in self.indexed[table]]
        if self.rng.random() < 0.35 and "randomly" not in creation:
            self.unique[table] = list(dict.fromkeys(["id", *self.keys[table]]))
            steps.append(f"CREATE UNIQUE INDEX ON {table} ({', '.join(self.unique[table])})")
        if self.rng.random() < 0.2:
            creation = creation.replace("id int,", "id int, gone text,")
            steps.insert(0, f"ALTER TABLE {table} DROP COLUMN gone")
        extras = [
            f"ALTER TABLE {table} ALTER i SET DEFAULT 3, ALTER t SET DEFAULT 'ab'",
            f"ALTER TABLE {table} ADD extra int DEFAULT 5",
            f"ALTER TABLE {table} ADD extra bigint GENERATED ALWAYS AS (i + b) STORED",
            f"CREATE TRIGGER meddle BEFORE UPDATE ON {table} FOR ROW EXECUTE FUNCTION meddle()"]
        return [creation, *steps, *self.rng.sample(extras, self.rng.choice([0, 0, 1]))]


class Target(NamedTuple):
    name: str
    alias: str
    scope: list


class Step(NamedTuple):
    query: Query
    tables: list = []  # whose rows it may change
    lookups: list = []


class WriteGenerator(Generator):
    """Makes the steps of one transaction. A write `is_final` if no other will see its rows."""

    def __init__(self, tables, source):
        super().__init__(tables, source)
        self.written = []

    def family_of(self, name):
        return NUMBER if name == "id" else self.tables.columns[name].family

    def target(self, among=None):
        """Two changes of one row in a statement have no set order, so each has its own table."""
        sizes = dict(zip(self.tables.histories, TABLE_ROWS))
        free = [name for name in sizes if name not in self.written]
        name = self.one_of(*([name for name in free if among is None or name in among] or free))
        self.written.append(name)
        self.room //= max(1, sizes[name])
        return self.aliased(name)

    def aliased(self, name):
        alias = self.alias()
        return Target(name, alias, [Value(f"{alias}.{column}", self.family_of(column))
                                    for column in ["id", *self.tables.columns]])

    def some_columns(self, table):
        keys = self.tables.keys[table] + self.tables.indexed[table]
        names = self.some_of(self.tables.columns, 1 + self.draw(3))
        if keys and self.chance(0.5):
            names.append(self.one_of(*keys))
        return list(dict.fromkeys(names))

    def fitted(self, name, value):
        """So that storing it cannot fail, and that sums of it stay exact."""
        if self.family_of(name) == NUMBER:
            return value if SMALL_COLUMN.fullmatch(value) else f"nullif(least({value}, 99), 99)"
        return f"({value})::{self.tables.columns[name].type}" if name in ("c", "v") else value

    @part
    def new_value(self, name, scope, depth):
        if self.chance(0.05):
            return "NULL"
        return self.fitted(name, self.value(scope, self.family_of(name), depth))

    @part
    def assignments(self, target, scope, depth, may_change_id=True):
        chosen = self.some_columns(target.name)
        names = [name for name in chosen if name != "id"]
        terms = [f"id = -1 - {target.alias}.id"] if "id" in chosen and may_change_id else []
        if depth > 0 and self.chance(0.1):
            rows = self.select([self.family_of(name) for name in names], depth - 1, scope)
            values, order = self.stored(names)
            terms.append(f"({', '.join(names)}) = "
                         f"(SELECT {values} FROM ({rows}) new ORDER BY {order} LIMIT 1)")
        else:
            terms += [f"{name} = {self.new_value(name, scope, depth)}" for name in names]
        return ", ".join(terms)

    def stored(self, names):
        """The columns of the subquery `new`, fitted to those named, and as they are."""
        columns = [f"new.c{number}" for number in range(len(names))]
        return ", ".join(map(self.fitted, names, columns)), ", ".join(columns)

    @part
    def single_match(self, target, depth):
        """A source, its scope, and a condition that at most one of its rows meets."""
        if self.chance(0.5):
            families = [NUMBER, *self.families(3)]
            order = ", ".join(f"c{number}" for number in range(len(families)))
            rows = self.select(families, depth - 1, [])
            source, scope = self.named(
                f"(SELECT DISTINCT ON (c0) * FROM ({rows}) every ORDER BY {order})", families)
        else:
            source, scope = self.table()
        return source, scope, f"{self.column(target.scope, NUMBER)} = {scope[0].text}"

    @part
    def chosen_rows(self, target, keyword, depth):
        """The clauses, and the scope that is the same for every match of a target's row."""
        kind = self.one_of("alone", "by key", "joined", "joined", "joined", "single match")
        source, joined, terms = None, [], []
        if kind == "by key":
            terms = [self.key_test(target)]
        elif kind == "single match":
            source, joined, match = self.single_match(target, depth)
            terms = [match]
        elif kind == "joined":
            source, joined = self.source(depth, self.one_of(1, 1, 1, 2, 3), [])
            terms = [self.equality(target.scope, joined) for _ in range(self.one_of(1, 1, 1, 2, 0))]
        scope = target.scope + joined
        terms += [self.condition(scope, depth) for _ in range(self.one_of(0, 0, 1, 1, 2))]
        if self.chance(0.2):
            terms.append(self.subquery_test(scope, depth - 1))
        if self.chance(0.3):  # OFFSET has the outer rows stored for the subquery.
            rows = self.select([NUMBER], depth - 1, scope)
            terms.append(f"{self.one_of('NOT ', '')}EXISTS ({rows} OFFSET 0)")
        clauses = f" {keyword} {source}" if source else ""
        clauses += f" WHERE {' AND '.join(terms)}" if terms else ""
        return clauses, scope if kind == "single match" else target.scope

    def key_test(self, target):
        name = self.one_of("id", *self.tables.keys[target.name], *self.tables.indexed[target.name])
        family = self.family_of(name)
        constant = self.one_of(1, 0, 2, 3) if family == NUMBER else self.constant(family)
        return f"{target.alias}.{name} = {constant}"

    def update(self, depth, is_final):
        target = self.target()
        clauses, scope = self.chosen_rows(target, "FROM", depth)
        changes = self.assignments(target, scope, depth)
        return f"UPDATE {target.name} {target.alias} SET {changes}{clauses}", scope

    def delete(self, depth, is_final):
        target = self.target()
        clauses, scope = self.chosen_rows(target, "USING", depth)
        return f"DELETE FROM {target.name} {target.alias}{clauses}", scope

    def inserted_columns(self, table, is_final):
        may_set_id = is_final and table not in self.tables.unique
        return [name for name in self.some_columns(table) if name != "id" or may_set_id]

    def insert(self, depth, is_final):
        target = self.target()
        names = self.inserted_columns(target.name, is_final)
        self.room = MOST_COMBINATIONS // 10
        if self.chance(0.3):
            source, scope = self.source(depth, self.one_of(1, 1, 2), [])
            values = ", ".join(self.new_value(name, scope, depth) for name in names)
            rows = f"SELECT {values} FROM {source}{self.where(scope, depth, [])}"
            order = ", ".join(str(number + 1) for number in range(len(names)))
        else:
            query = self.query([self.family_of(name) for name in names], depth, [])
            values, order = self.stored(names)
            rows = f"SELECT {values} FROM ({query.text}) new"
        if not is_final:  # Later writes rely on the tables' sizes.
            rows += f" ORDER BY {order} LIMIT 4"
        head = f"INSERT INTO {target.name} AS {target.alias} ({', '.join(names)})"
        return f"{head} {rows}", target.scope

    def upsert(self, depth, is_final):
        target = self.target(self.tables.unique)
        unique = self.tables.unique.get(target.name, ["id"])
        if self.chance(0.3):
            source, scope = self.table()
        else:
            _, alias, scope = self.aliased(target.name)
            source = f"{target.name} {alias}"
        alias = source.split()[1]
        others = [name for name in self.some_columns(target.name) if name not in unique]
        values = [f"{alias}.{name}" for name in unique]
        values += [self.new_value(name, scope, depth) for name in others]
        values[0] += self.one_of("", " * 2")
        rows = f"SELECT {', '.join(values)} FROM {source}{self.where(scope, depth, [])}"
        action = "DO NOTHING"
        if target.name in self.tables.unique and self.chance(0.75):
            both = target.scope + [Value(f"excluded.{name}", self.family_of(name))
                                   for name in unique + others]
            changes = self.assignments(target, both, depth, False)
            action = f"({', '.join(unique)}) DO UPDATE SET {changes}{self.where(both, depth, [])}"
        head = f"INSERT INTO {target.name} AS {target.alias} ({', '.join(unique + others)})"
        return f"{head} {rows} ON CONFLICT {action}", target.scope

    @part
    def merge_action(self, target, joined, depth, is_final, is_last):
        is_matched = not is_final or self.chance(0.6)
        scope = target.scope + joined if is_matched else joined
        only = "" if is_last else f" AND {self.condition(scope, depth)}"
        if self.chance(0.1):
            action = "DO NOTHING"
        elif not is_matched:
            names = self.inserted_columns(target.name, is_final)
            values = ", ".join(self.new_value(name, scope, depth) for name in names)
            action = f"INSERT ({', '.join(names)}) VALUES ({values})"
        elif self.chance(0.3):
            action = "DELETE"
        else:
            action = f"UPDATE SET {self.assignments(target, scope, depth)}"
        return f" WHEN {'' if is_matched else 'NOT '}MATCHED{only} THEN {action}"

    def merge(self, depth, is_final):
        target = self.target()
        source, joined, match = self.single_match(target, depth)
        if self.chance(0.3):
            match += f" AND {self.condition(target.scope + joined, depth)}"
        count = 1 + self.draw(3)
        actions = "".join(self.merge_action(target, joined, depth - 1, is_final, at == count - 1)
                          for at in range(count))
        return f"MERGE INTO {target.name} {target.alias} USING {source} ON {match}{actions}", None

    @part
    def write(self, is_final, must_return):
        kinds = [self.delete, self.delete, self.update, self.update, self.update, self.insert]
        kinds += [self.insert, self.upsert, self.upsert] * is_final
        kinds += [self.merge, self.merge] * (not must_return)
        depth = self.one_of(1, 1, 2)
        text, scope = self.one_of(*kinds)(depth, is_final)
        if not must_return and not (scope and self.chance(0.25)):
            return Query(text, False, [])
        families = self.families(3)
        values = ", ".join(f"{self.value(scope, family, depth)} AS c{number}"
                           for number, family in enumerate(families))
        return Query(f"{text} RETURNING {values}", False, families)

    @part
    def writing_cte(self, is_final):
        name, self.room = self.alias(), 500
        write = self.write(is_final, True)
        self.ctes.append((name, write.families, 500))
        self.room = MOST_COMBINATIONS
        return f"{name} AS ({write.text})"

    @part
    def step(self, is_final):
        self.room, self.ctes, self.written = MOST_COMBINATIONS, [], []
        settings = {name: self.one_of(*values) for name, values in SETTINGS.items()}
        settings["enable_seqscan"] = self.one_of("on", "on", "off")
        definitions = [self.writing_cte(is_final) if self.chance(0.6) else self.cte()
                       for _ in range(self.one_of(*8 * [0], 1, 1, 2))]
        if self.written and self.chance(0.5):
            query = self.query(self.families(3), 1, [])
        else:
            query = self.write(is_final, False)
        prefix = f"WITH {', '.join(definitions)} " if definitions else ""
        return Step(query._replace(text=prefix + query.text, settings=settings), self.written,
                    [self.lookup(name) for name in self.written])

    def lookup(self, name):
        target = self.aliased(name)
        return Query(f"SELECT id, i FROM {name} {target.alias} WHERE {self.key_test(target)}",
                     False, [NUMBER, NUMBER])

    @part
    def savepoint(self):
        is_undone = self.chance(0.6)
        step = self.step(is_undone)
        ending = "ROLLBACK TO SAVEPOINT point" if is_undone else "RELEASE SAVEPOINT point"
        return [Step(Query("SAVEPOINT point", False, [])), step,
                step._replace(query=Query(ending, False, []))]

    def transaction(self):
        steps = []
        for _ in range(self.one_of(0, 0, 1, 2)):
            steps += self.savepoint() if self.chance(0.6) else [self.step(False)]
        return [*steps, self.step(True)]
