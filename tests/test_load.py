"""damson load. The files in samples/ imitate what other programs save, and hold the same rows."""

import contextlib
import csv
import gzip
import io
import os
import pty
import random
import subprocess
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from harness import damson, scalar, text_rows, with_storage

SAMPLES = Path(__file__).parent / "samples"
SALE = "id int, shop_name text, sold_on date, amount numeric(8, 2), paid boolean"
HEADER = "id,shop_name,sold_on,amount,paid\n"
GOOD = "1,North,2025-03-04,1,t\n"
ROWS = [
    (1, "Café Nord", date(2025, 3, 4), Decimal("12.50"), True),
    (2, 'Smith, "Jr."', date(2024, 12, 31), Decimal("1234.50"), False),
    (3, "Two\nlines", date(2025, 1, 2), Decimal("-7.00"), None),
]
SAMPLE_FLAGS = {
    "calc-france.csv": ["--decimal", ","],
    "excel-germany.csv": ["--decimal=,", "--encoding", "cp1252"],
    "excel-tabs.txt": ["--encoding", "windows-1252"],
    "mysql.csv": ["--escapes", "--no-header"],
    "r.csv": ["--null", "NA"],
}


class Loader:
    """Loads into the table t of the test's schema."""

    def __init__(self, cluster, db, folder):
        self.cluster, self.db, self.folder = cluster, db, folder
        self.schema = scalar(db, "SELECT current_schema()")

    def table(self, columns=SALE, storage="/*randomly*/"):
        self.db.execute(with_storage(f"CREATE TABLE t ({columns}) {storage}"))

    def file(self, content, name="data.csv"):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def run(self, *words, table="t", **options):
        environment = {**os.environ, "PGOPTIONS": f"-c search_path={self.schema}", "PGTZ": "UTC"}
        return damson("load", self.cluster.folder, table, *words, cwd=self.folder, env=environment,
                      **options)

    def load(self, content, *flags):
        self.run(self.file(content), *flags)
        return self.rows()

    def refusal(self, content, *flags):
        done = self.run(self.file(content), *flags, check=False)
        assert (done.returncode, done.stdout) == (1, ""), done.stderr
        assert scalar(self.db, "SELECT to_regclass('t')") is None or self.rows() == []
        return done.stderr

    def rows(self):
        return self.db.execute("SELECT * FROM t ORDER BY 1").fetchall()

    def rejects(self):
        with open(self.folder / "bad.csv", newline="", errors="replace") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def loader(cluster0, db0, tmp_path):
    return Loader(cluster0, db0, tmp_path)


@pytest.fixture
def every_loader(cluster, db, tmp_path):
    return Loader(cluster, db, tmp_path)


def zstd(content):
    return subprocess.run(["zstd"], input=content, capture_output=True, check=True).stdout


@pytest.mark.parametrize("name", sorted(path.name for path in SAMPLES.glob("[a-z]*")))
def test_samples(loader, name):
    loader.table()
    assert loader.load((SAMPLES / name).read_bytes(), *SAMPLE_FLAGS.get(name, [])) == ROWS


@pytest.mark.parametrize("options, flags", [
    ("FORMAT csv, HEADER", ["--null="]),
    ("FORMAT csv, HEADER, DELIMITER E'\\t', FORCE_QUOTE *", []),
    ("FORMAT csv, HEADER, NULL 'NULL', DELIMITER '~'", ["--null", "NULL", "--delimiter", "~"]),
    ("FORMAT csv, HEADER, ENCODING 'SJIS', DELIMITER '|'", ["--encoding", "SJIS", "--null="]),
    ("FORMAT text", ["--no-header", "--escapes"]),
])
def test_what_postgresql_exports_comes_back(loader, options, flags):
    loader.table("id int, a text, b float8, c timestamptz, d bytea, e jsonb, f text[], g date")
    loader.db.execute("CREATE TABLE original (LIKE t)")
    generator = random.Random(8)
    # In Shift JIS the last two end with the bytes of a backslash and a bar.
    pieces = [*' \t\r\n",;|~\\.N', "NULL", "\\N", "\\.", "表", "ポ"]
    texts = [None, *("".join(generator.choices(pieces, k=n % 7)) for n in range(4000))]
    loader.db.execute("""
        INSERT INTO original
        SELECT n, a, CASE WHEN n = 2 THEN 'NaN' ELSE 1.125 * (-10.0) ^ (n %% 60 - 30) END,
               timestamptz '2025-01-01' + n * interval '1.001 s', convert_to(a, 'UTF8'),
               to_jsonb(a), ARRAY[a], date '0001-01-01' + (n::int - 100) * 700
        FROM unnest(%s::text[]) WITH ORDINALITY u (a, n)""", [texts])
    with loader.db.cursor().copy(f"COPY original TO STDOUT ({options})") as copy:
        loader.run(loader.file(b"".join(bytes(block) for block in copy)), *flags)
    assert (text_rows(loader.db, "SELECT * FROM t ORDER BY id")
            == text_rows(loader.db, "SELECT * FROM original ORDER BY id"))


def test_archives_pipes_and_several_files(every_loader):
    loader = every_loader
    loader.table("id int, name text", "/*by id*/")

    def part(first):
        return "".join(f"{n},x{n}\n" for n in range(first, first + 30000)).encode()

    names = [loader.file(gzip.compress(b"id,name\n") + gzip.compress(part(0)), "a"),
             loader.file(zstd(b"id,name\n" + part(30000)) + zstd(part(60000)), "b"),
             loader.file("Name;Id\nx90000;90000", "c"),
             loader.file("id,name\n", "d")]
    done = loader.run(*names, "-", input="\ufeffid,name\n90001,x90001\n\ufeffid,name\n90002,x90002")
    assert (done.stdout, done.stderr) == ("Loaded 90003 rows into t.\n", "")
    assert scalar(loader.db, "SELECT count(DISTINCT id) FROM t WHERE name = 'x' || id") == 90003


@pytest.mark.parametrize("kind, values, flags, expected", [
    ("date", "04/03/2025|25/03/2025", [], "2025-03-04|2025-03-25"),
    ("date", "04/03/2025|03/25/2025", [], "2025-04-03|2025-03-25"),
    ("date", "03.03.2025|20250304|2025年3月5日", [], "2025-03-03|2025-03-04|2025-03-05"),
    ("date", "04/03/25|4-Mar-69|4-Mar-70", ["--date-order=mdy"],
     "2025-04-03|2069-03-04|1970-03-04"),
    ("date", "25/03/04|25-Mar-04", ["--date-order", "ymd"], "2025-03-04|2025-03-04"),
    ("date", "Sept. 1st, 2025|1 de mayo de 2025|1 AOÛT 2025", [],
     "2025-09-01|2025-05-01|2025-08-01"),
    ("timestamp", "3/14/2025 1:05 PM|2025-03-04 10:00:00,5", [],
     "2025-03-14 13:05:00|2025-03-04 10:00:00.5"),
    ("timestamptz", "Tue Mar 04 10:00:00 CET 2025|04/Mar/2025:10:00:00 +0200|20250304T100000Z",
     [], "2025-03-04 09:00:00|2025-03-04 08:00:00|2025-03-04 10:00:00"),
    ("numeric", "1,250|0.5|12,34,567.5| 1e3 |.5|NaN", [], "1250|0.5|1234567.5|1000|0.5|NaN"),
    ("numeric", "1.250|1,250|1 250,5", ["--decimal", ","], "1250|1.250|1250.5"),
    ("numeric", "1.250|1,250", ["--decimal", "."], "1.250|1250"),
    ("int", "1,234,567|1,234|3.00|+4", [], "1234567|1234|3|4"),
    ("money", "-$1,234.50|2", [], "-$1,234.50|$2.00"),
    ("text", '5" nail|"Big" shop| NA |NULL|C:\\new', [], '5" nail|"Big" shop| NA |NULL|C:\\new'),
])
def test_values(loader, kind, values, flags, expected):
    loader.table(f"id int, value {kind}")
    lines = [f"{n}\t{value}\n" for n, value in enumerate(values.split("|"))]
    loader.run(loader.file("id\tvalue\n" + "".join(lines)), *flags)
    loader.db.execute("SET timezone = 'UTC'")
    found = text_rows(loader.db, "SELECT value FROM t ORDER BY id")
    assert "|".join(value.removesuffix("+00") for value, in found) == expected


AMBIGUOUS = {
    "day or month": (HEADER + GOOD + "2,a,04/03/2025,1,t\n", 3, "--date-order"),
    "day or year": (HEADER + "2,a,25.03.04,1,t\n", 2, "--date-order"),
    "two orders": (HEADER + "1,a,25/03/2025,1,t\n2,a,03/25/2025,1,t\n", 3, "--date-order"),
    "decimal comma": (HEADER + GOOD + '2,a,2025-03-04,"12,50",t\n', 3, "--decimal"),
    "comma or thousands": (HEADER + '2,a,2025-03-04,"1,250",t\n', 2, "--decimal"),
    "point or thousands": (HEADER.replace(",", ";") + "2;a;2025-03-04;1.250;t\n", 2, "--decimal"),
    "one or a thousand": (HEADER + "1.000,a,2025-03-04,1,t\n", 2, "--decimal"),
    "latin": ((HEADER + GOOD + '2,"a\né",2025-03-04,1,t\n').encode("latin1"), 4, "--encoding"),
    "utf-16": ((HEADER + GOOD).encode("utf-16"), 1, "UTF-16"),
    "unmarked utf-16": ((HEADER + GOOD).encode("utf-16-le"), 1, "UTF-16"),
    "tildes": ((HEADER + GOOD).replace(",", "~"), 1, "--delimiter"),
    "two separators": (HEADER.replace(",", ";", 2) + GOOD, 1, "--delimiter"),
    "no header": (GOOD, 1, "--no-header"),
    "word null": (HEADER + "1,NULL,2025-03-04,1,t\n2,a,NULL,1,t\n", 2, "--null"),
    "backslashes": (HEADER + "1,a,\\N,1,t\n2,a\\tb,2025-03-04,1,t\n", 3, "--escapes"),
    "missing column": ("id,shop_name,sold_on,paid\n", 1, '"amount", which has no default'),
    "unknown column": ("Title\n" + HEADER.replace("paid", "payed") + GOOD, 2, 'column "payed"'),
    "column twice": (HEADER.replace("\n", ",ID\n"), 1, '"id" twice'),
    "data above the header": (GOOD + HEADER + GOOD, 1, "above the header"),
    "open quote": (HEADER + GOOD + '2,"a,2025-03-04,1,t\n' + GOOD, 3, "never closed"),
    "stray quote": (HEADER + '2,"a,,1,t\n' + GOOD + '3,"b",,1,t\n', 2, "not closed"),
    "workbook": (b"PK\x03\x04\x14\x00", 1, "Excel workbook"),
    "cut gzip": (gzip.compress((HEADER + GOOD).encode())[:-4], 3, "truncated"),
    "wrong gzip sum": (gzip.compress((HEADER + GOOD).encode())[:-8] + bytes(8), 1, "damaged"),
}


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_a_doubtful_file_is_refused_whatever_the_reject_limit(loader, case):
    content, line, cause = AMBIGUOUS[case]
    loader.table()
    message = loader.refusal(content, "--reject-limit", 9)
    assert f"data.csv, line {line}: " in message and cause in message


@pytest.mark.parametrize("row, cause", [
    ("2,a,2025-02-30,1,t", 'column "sold_on"'),
    ("2,a,today,1,t", "not a date"),
    ("2,a,45720,1,t", "not a date"),
    ("2,a,4 jui 2025,1,t", "not a date"),
    ("2.5,a,,1,t", "not a whole number"),
    ('2,a,,"1,23,4",t', "not a number"),
    ("2,a,,n/a,t", "--null"),
    ("2,a,,1234567,t", "overflow"),
    ("2,a,,-1,t", "check constraint"),
    (",a,,1,t", "not-null"),
    ("2,a,,1", "4 fields instead of 5"),
    ("2,a,b,,1,", "6 fields instead of 5"),
    ('2,"a"b,,1,t', "text follows the quote"),
])
def test_a_bad_row_names_its_line_and_loads_nothing(cluster3, db3, tmp_path, row, cause):
    loader = Loader(cluster3, db3, tmp_path)
    loader.table(SALE.replace("int", "int NOT NULL") + ", CHECK (amount > 0)")
    first = loader.file(HEADER + GOOD, "first.csv")
    content = f'Title\n{HEADER}1,"two\nlines",,1,t\n\n{GOOD * 3000}{row}\n{GOOD}x,,,,\n'
    done = loader.run(first, loader.file(content), check=False)
    assert done.returncode == 1 and loader.rows() == []
    assert "data.csv, line 3006: " in done.stderr and cause in done.stderr


def test_a_duplicate_key_names_its_line(every_loader):
    every_loader.table("id int PRIMARY KEY", "/*by id*/")
    ids = [*range(1500), 700, *range(1500, 3000)]
    message = every_loader.refusal("id\n" + "".join(f"{n}\n" for n in ids))
    assert "data.csv, line 1502: duplicate key" in message


def test_damaged_and_empty_files(loader):
    loader.table()
    content = (HEADER + GOOD * 50000).encode()
    assert "truncated" in loader.refusal(zstd(content)[:-1])
    assert "damaged" in loader.refusal(gzip.compress(content) + b"more")
    assert "data.csv: the file is empty" in loader.refusal("\n")
    assert "line 50002: " in loader.refusal(content + b"2,\x81,,,\n", "--encoding", "WIN1252")
    assert "Leave out --encoding" in loader.refusal("\ufeff" + HEADER, "--encoding", "LATIN1")
    assert '"gone.csv"' in loader.refusal(content, "gone.csv")


@pytest.mark.parametrize("start", [b"", b'1,"'])
def test_an_endless_row_is_refused(loader, start):
    loader.table()
    command = [os.environ["DAMSON"], "load", loader.cluster.folder, f"{loader.schema}.t"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stderr=pipe, bufsize=0) as load:
        with pytest.raises(BrokenPipeError):
            load.stdin.write(HEADER.encode() + start)
            for _ in range(64):
                load.stdin.write(b"x" * 2**20)
        message = load.stderr.read().decode()
    assert "standard input, line 2: " in message and "limit of 16 MB" in message


def test_rejects_keep_their_line_and_reason(every_loader):
    loader = every_loader
    loader.table("id int PRIMARY KEY, day date, name varchar(3)", "/*by id*/")
    bad = {0: ("x,,", "not a number"), 1: ("1,2025-02-30,", "out of range"),
           2000: ("5,,", "duplicate key"), 2001: ('2001,,"a ""long"" one"', "too long"),
           2002: ("2002", "1 field"), 3999: ("2003,,", "duplicate key")}
    content = "id,day,name\n" + "".join(bad.get(n, [f"{n},,a"])[0] + "\n" for n in range(4000))
    assert "--reject-limit of 5" in loader.refusal(content, "--reject-limit", 5)
    done = loader.run("data.csv", "--reject-limit", 6, "--rejects", "bad.csv")
    assert done.stdout == 'Loaded 3994 rows into t. Rejected 6: see "bad.csv".\n'
    assert [row[0] for row in loader.rows()] == [n for n in range(4000) if n not in bad]
    rejects = loader.rejects()
    assert [(kept["file"], int(kept["line"]), kept["row"]) for kept in rejects] == [
        ("data.csv", n + 2, row) for n, (row, _) in bad.items()]
    assert all(cause in kept["reason"] for kept, (_, cause) in zip(rejects, bad.values()))


def test_rejects_never_overwrite_a_file_or_vanish(loader):
    loader.table()
    name = loader.file(HEADER + GOOD + "x,,,,\n")
    assert loader.run(name, "--rejects", f"./{name}", check=False).returncode == 2
    assert loader.run(name, "--reject-limit=1", "--rejects=/dev/full", check=False).returncode == 1
    assert loader.rows() == []
    assert "data.csv, line 3: rejected: " in loader.run(name, "--reject-limit=1").stderr
    assert len(loader.rows()) == 1


def test_defaults_domains_and_generated_columns(loader):
    loader.db.execute("CREATE DOMAIN day AS date")
    loader.table("id int GENERATED ALWAYS AS IDENTITY, größe int, d day, note text, "
                 "twice int GENERATED ALWAYS AS (größe * 2) STORED")
    assert loader.load("GRÖßE,twice,D\n2,0,4/3/2025\n", "--allow-missing", "--date-order=dmy") == [
        (1, 2, date(2025, 3, 4), None, 4)]


def test_create_chooses_types_from_every_row(every_loader):
    loader = every_loader
    row = f"1;007;1,50;1;04.03.2025;2025-03-04 10:00;2025-03-04T10:00Z;TRUE;{'9' * 19};;1.2.10;1\n"
    content = ("Report, 2025\n\nID;Post Code;unitPrice;Weight (kg);Day;At;Order;Ok;Big;Gap;V;Late\n"
               + row * 200 + "2;1;2,25;0,125;31.12.2025;2025-03-04;;false;1;;1.3.11;x\n")
    assert "--decimal" in loader.refusal(content, "--create")
    done = loader.run("--create", "--decimal", ",", input=content)
    assert " ".join(done.stdout.split()) == (
        "CREATE TABLE t ( id bigint, post_code text, unit_price numeric(18, 2), weight_kg numeric, "
        'day date, at timestamp, "order" timestamptz, ok boolean, big numeric, gap text, v text, '
        "late text ) USING damson; Loaded 201 rows into t.")
    assert loader.rows()[0][:5] == (1, "007", Decimal("1.50"), 1, date(2025, 3, 4))
    assert "already exists" in loader.run("data.csv", "--create", check=False).stderr


@pytest.mark.parametrize("name", ["excel-us.csv", "excel-germany.csv", "excel-tabs.txt",
                                  "swiss-bank.csv", "typed.csv", "oracle.csv", "mysql.csv"])
def test_create_finds_the_header(loader, name):
    loader.run(SAMPLES / name, "--create", *SAMPLE_FLAGS.get(name, []))
    columns = "column1, column2, column3, column4" if name == "mysql.csv" else (
        "id, shop_name, sold_on, amount")
    rows = loader.db.execute(f"SELECT {columns} FROM t ORDER BY 1").fetchall()
    assert rows == [row[:4] for row in ROWS]


@pytest.mark.parametrize("content, cause", [
    ("a,b;c\nx,y;z\n", "--delimiter"),
    ("a~b\n1~2\n", "--delimiter"),
    ("name\nSmith, Ann\nDoe, Jo\n", "--delimiter"),
    ("1,North\n2,South\n", "--no-header"),
    (",a,b\n0,x,y\n", "has no header"),
    ("Sales, spring\nid,n\n1,2\n3,4\n", "under a title"),
    ("a b,A_B\n1,2\n", "twice"),
    ("day\n04/03/2025\n", "--date-order"),
    ("id,day\n1,2025-01-01\n2,2025-02-30\n", "line 3"),
])
def test_create_leaves_no_table_when_it_fails(loader, content, cause):
    assert cause in loader.refusal(content, "--create")
    assert scalar(loader.db, "SELECT to_regclass('t')") is None


def test_names_stay_names(loader):
    loader.table()
    table = 'x"; DROP TABLE t; --'
    name = loader.file('"a""); DROP TABLE t; --",%\n1,2\n', "$(touch b) 'c'.csv")
    loader.run(name, "--create", table=table)
    loader.run(name, table=table)
    query = 'SELECT a_drop_table_t, "%" FROM "x""; DROP TABLE t; --"'
    assert text_rows(loader.db, query) == [("1", "2")] * 2
    assert loader.rows() == [] and os.listdir(loader.folder) == [name]


def test_a_url_stands_for_the_folder(loader):
    loader.table()
    url = damson("url", loader.cluster.folder).stdout.strip()
    damson("load", url, f"{loader.schema}.T", input=HEADER + GOOD)
    count = f"SELECT count(*) FROM {loader.schema}.t"
    assert damson("psql", url + "?keepalives=1", "-Atc", count).stdout == "1\n"
    done = damson("load", url + "?nonsense", "t", check=False)
    assert done.returncode == 2 and loader.db.info.password not in done.stderr


def test_a_terminal_shows_progress(loader, monkeypatch):
    loader.table()
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    loader.run(loader.file(HEADER + GOOD), stderr=theirs)
    os.close(theirs)
    shown = io.BytesIO()
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while block := terminal.read(4096):
            shown.write(block)
    assert b"#] 100%" in shown.getvalue() and shown.getvalue().endswith(b"\r\x1b[K")


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--reject-limit", "1"]])
def test_a_file_larger_than_the_memory(loader, flags):
    loader.table("id int, filler text")
    with gzip.open(loader.folder / "big.gz", "wt", compresslevel=1) as file:
        file.write("id,filler\n")
        file.writelines(f"{n},{'x' * 1000}\n\n" for n in range(250_000))
    command = ["prlimit", f"--data={128 << 20}", os.environ["DAMSON"], "load",
               loader.cluster.folder, f"{loader.schema}.t", loader.folder / "big.gz", *flags]
    subprocess.run(command, check=True)
    assert scalar(loader.db, "SELECT count(DISTINCT id) FROM t") == 250_000
