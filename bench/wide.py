"""The benchmark's part on one wide table of web visits: strings, LIKE, top-N and many groups."""

import argparse
import dataclasses
from pathlib import Path

from bench import systems
from bench.comparison import compare_loads, compare_queries
from bench.systems import System

ROWS_AT_SCALE_1 = 5_000_000

# DuckDB makes the rows. `u(n)` is a row's nth uniform number, and `skewed` favours small values.
MACROS = [
    "CREATE TEMP MACRO u(i, n) AS (hash(i * 64 + n + {seed} * 1e12::bigint) >> 11) / 2.0 ** 53",
    "CREATE TEMP MACRO skewed(x, most) AS exp(x * ln(most))::bigint - 1",
    "CREATE TEMP MACRO word(n) AS ['news', 'maps', 'shop', 'video', 'music', 'forum', 'travel',"
    " 'sport', 'mail', 'games', 'auto'][n % 11 + 1] || hex(hash(n) >> (52 - n % 5 * 4)::ubigint)",
]
SEEDS = """SELECT i, skewed(u(i // 40, 0), 20000) AS site, skewed(u(i, 1), {rows}) AS page,
               skewed(u(i, 2), {rows}) AS origin, (u(i // 6, 3) * {rows} / 4)::bigint AS person
           FROM range({rows}) numbers(i)"""
COLUMNS = {
    "id bigint": "(hash(i) >> 1)::bigint",
    "visitor bigint": "(hash(-person) >> 1)::bigint",
    "site int": "site",
    "day date": "date '2024-07-01' + (i * 31 // {rows})::int",
    "seen timestamp": "timestamp '2024-07-01' + to_seconds(i * 2678400 // {rows})",
    "address int": "(hash(person, 1) >> 33)::int",
    "region int": "skewed(u(person, 4), 9000)",
    "campaign smallint": "if(u(i, 5) < 0.99, 0, 1 + skewed(u(i, 6), 40))",
    "engine smallint": "if(u(i, 7) < 0.87, 0, 1 + skewed(u(i, 8), 90))",
    "phrase text": "if(u(i, 7) < 0.87, '', word(skewed(u(i, 9), 3000)) || ' ' || word(page % 999))",
    "url text": "'https://' || word(page % 7001) || '.example/' || word(page) || '/' || page"
                " || if(page % 3 = 0, '?session=' || md5(page::text), '')",
    "title text": "word(page % 503) || ' and ' || word(page % 30011) || ': the full story'",
    "referrer text": "if(u(i, 10) < 0.2, '', 'https://' || if(origin % 2 = 0, 'www.', '')"
                     " || word(origin % 3001) || '.example/' || word(origin))",
    "phone text": "if(u(person, 11) < 0.94, '', word(skewed(u(person, 12), 150)))",
    "width smallint": "[1920, 1366, 1536, 1280, 390, 2560][1 + skewed(u(person, 13), 6)]",
    "height smallint": "600 + skewed(u(person, 14), 800)",
    "is_reload smallint": "(u(i, 15) < 0.07)::int",
    **{f"timing_{number} int": f"skewed(u(i, {20 + number}), {4 ** (1 + number % 8)})"
       for number in range(23)},
}

TOP = "ORDER BY c DESC, 1 LIMIT 10"
QUERIES = {
    "filter": "SELECT count(*) FROM visits WHERE campaign <> 0",
    "sums": "SELECT sum(campaign), count(*), avg(width), avg(visitor) FROM visits",
    "ends": "SELECT min(day), max(day) FROM visits",
    "visitors": "SELECT count(DISTINCT visitor) FROM visits",
    "phrases": "SELECT count(DISTINCT phrase) FROM visits",
    "campaign": f"SELECT campaign, count(*) c FROM visits WHERE campaign <> 0 GROUP BY 1 {TOP}",
    "region": "SELECT region, sum(campaign), count(*) c, avg(width), count(DISTINCT visitor)"
              f" FROM visits GROUP BY 1 {TOP}",
    "phone": "SELECT phone, count(DISTINCT visitor) c FROM visits WHERE phone <> ''"
             f" GROUP BY 1 {TOP}",
    "phrase": f"SELECT phrase, count(*) c FROM visits WHERE phrase <> '' GROUP BY 1 {TOP}",
    "visitor": f"SELECT visitor, count(*) c FROM visits GROUP BY 1 {TOP}",
    "minute": "SELECT visitor, extract(minute FROM seen), phrase, count(*) c FROM visits"
              " GROUP BY 1, 2, 3 ORDER BY c DESC, 1, 2, 3 LIMIT 10",
    "lookup": "SELECT count(*) FROM visits WHERE visitor = 4611686018427387904",
    "like": "SELECT count(*) FROM visits WHERE url LIKE '%shop1%'",
    "like min": "SELECT phrase, min(url), count(*) c FROM visits"
                f" WHERE url LIKE '%shop1%' AND phrase <> '' GROUP BY 1 {TOP}",
    "not like": "SELECT phrase, min(url), min(title), count(*) c, count(DISTINCT visitor)"
                " FROM visits WHERE title LIKE '%maps%' AND url NOT LIKE '%?session%'"
                f" AND phrase <> '' GROUP BY 1 {TOP}",
    "top rows": "SELECT * FROM visits WHERE url LIKE '%shop1%' ORDER BY seen, id LIMIT 10",
    "top time": "SELECT phrase FROM visits WHERE phrase <> '' ORDER BY seen, phrase LIMIT 10",
    "top text": "SELECT phrase FROM visits WHERE phrase <> '' ORDER BY phrase LIMIT 10",
    "length": "SELECT site, avg(length(url)) a, count(*) FROM visits WHERE url <> '' GROUP BY 1"
              " HAVING count(*) > 1000 ORDER BY a DESC, 1 LIMIT 25",
    "regex": r"SELECT regexp_replace(referrer, '^https?://(?:www\.)?([^/]+)/.*$', '\1'),"
             " avg(length(referrer)), count(*) c, min(referrer) FROM visits WHERE referrer <> ''"
             f" GROUP BY 1 {TOP}",
    "many sums": f"SELECT {', '.join(f'sum(width + {n})' for n in range(60))} FROM visits",
    "unique": "SELECT id, address, count(*) c, sum(is_reload), avg(width) FROM visits"
              f" GROUP BY 1, 2 {TOP}",
    "url": f"SELECT url, count(*) c FROM visits GROUP BY 1 {TOP}",
    "address": "SELECT address, address - 1, address - 2, count(*) c FROM visits"
               f" GROUP BY 1, 2, 3 {TOP}",
    "one site": "SELECT title, count(*) c FROM visits WHERE site = 2 AND is_reload = 0"
                f" AND day BETWEEN '2024-07-08' AND '2024-07-21' GROUP BY 1 {TOP} OFFSET 100",
    "by minute": "SELECT date_trunc('minute', seen), count(*) FROM visits WHERE site = 2"
                 " AND day BETWEEN '2024-07-14' AND '2024-07-15' GROUP BY 1 ORDER BY 1 LIMIT 10",
}


def _quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def _generate(duckdb: System, file: Path, rows: int, seed: int) -> None:
    for macro in MACROS:
        duckdb.run(macro.format(seed=seed))
    query = f"SELECT {', '.join(COLUMNS.values())} FROM ({SEEDS})".format(rows=rows)
    duckdb.run(f"COPY ({query}) TO {_quoted(file)} (HEADER false, NULL 'null')")
    file.chmod(0o644)


def _loading_visits(system: System, storage: str, last_steps: list[str]) -> System:
    def load(file: Path) -> None:
        system.run(f"CREATE TABLE visits ({', '.join(COLUMNS)}) {storage}")
        system.run(f"COPY visits FROM {_quoted(file)} (FORMAT csv, HEADER false, NULL 'null')")
        for step in last_steps:
            system.run(step)

    return dataclasses.replace(system, load=load)


def run_wide(folder: Path, options: argparse.Namespace) -> bool:
    rows = max(1000, round(ROWS_AT_SCALE_1 * options.scale))
    print(f"\nMilliseconds on a table of {rows} web visits and {len(COLUMNS)} columns\n")
    with systems.damson(folder / "damson", options.segments, options.timeout) as damson, \
            systems.duckdb(systems.find_duckdb(), folder / "visits.duckdb") as duckdb:
        _generate(duckdb, folder / "visits.csv", rows, options.seed)
        contenders = [_loading_visits(damson, "USING damson", ["ANALYZE visits", "CHECKPOINT"]),
                      _loading_visits(duckdb, "", ["CHECKPOINT"])]
        compare_loads(contenders, folder / "visits.csv")
        return compare_queries(contenders, QUERIES, options.runs)[0]
