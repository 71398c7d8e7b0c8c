"""COPY FROM on worker threads gives the rows and the errors that it gives on a heap table."""

import contextlib
import os
import random
import uuid

import psycopg
import pytest

from harness import open_folder, scalar, text_rows

# The first 128 kB of an input are PostgreSQL's to parse.
LEAD_BYTES = 200_000

WORDS = ["", " ", "a", "plain words", "twelve bytes", "thirteen byte", "é", "日本語", "😀", 'q"q',
         "back\\slash", "tab\t", "a,b;c|d", "two\nlines", "cr\rlf\r\n", "\\.", "\n\\.\n", "\\N",
         "NULL", "'", '""', "trailing  ", "x" * 70]


def digits(rng, most):
    return "".join(rng.choices("0123456789", k=rng.randint(1, most)))


def sign(rng):
    return rng.choice(["", "", "", "-", "-", "+"])


def decimal(rng, whole, fraction):
    return sign(rng) + rng.choice([
        digits(rng, whole), f"{digits(rng, whole)}.{digits(rng, fraction)}",
        f"{digits(rng, whole)}.{rng.randrange(100):02}", f".{digits(rng, fraction)}",
        f"{digits(rng, whole)}.", "0.000", "0.5"])


def integer(rng, bits):
    top = 2 ** (bits - 1)
    return rng.choice([str(rng.randrange(-top, top) >> rng.randrange(bits)), str(-top),
                       str(top - 1), "-0", " 7", "7 ", "+7", "007", "0" * 40 + "1"])


def floating(rng):
    return rng.choice([decimal(rng, 8, 12), decimal(rng, 3, 4), decimal(rng, 25, 25),
                       f"{decimal(rng, 3, 9)}{rng.choice('eE')}{sign(rng)}{rng.randrange(25)}",
                       repr(rng.random()), "NaN", "-Infinity", "-0", "0e5", "1e-40", "16777217"])


def date(rng):
    year = rng.choice([1, 1600, 1900, 2000, 2024, 9999, rng.randint(1, 9999)])
    return rng.choice([f"{year:04}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
                       f"{year:04}-12-31", f"{year:04}-03-01", "2024-02-29", "2000-02-29"])


def time(rng):
    text = f"{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}"
    return rng.choice([text, text, f"{text}.{digits(rng, 8)}", "24:00:00", "23:59:60", "4:05"])


def timestamp(rng):
    zone = rng.choice(["", "", "Z", "+00", "-08", "+05:30", "-15:59", "+0100", " PST"])
    return rng.choice([f"{date(rng)} {time(rng)}{zone}", f"{date(rng)}T12:00:01.25{zone}",
                       date(rng), "epoch", "infinity"])


COLUMNS = {
    "boolean": lambda rng: rng.choice(["t", "f", "true", "FALSE", "True", "1", "0", "yes", "of"]),
    "smallint": lambda rng: integer(rng, 16),
    "integer": lambda rng: integer(rng, 32),
    "bigint": lambda rng: integer(rng, 64),
    "real": floating,
    "double precision": floating,
    "numeric(15,2)": lambda rng: rng.choice([decimal(rng, 12, 5)] * 5 + ["NaN", "1e3", "9.995"]),
    "numeric(18,0)": lambda rng: decimal(rng, 17, 3),
    "numeric(18,12)": lambda rng: decimal(rng, 5, 30),
    "numeric(38,6)": lambda rng: decimal(rng, 31, 9),
    "numeric(8,-2)": lambda rng: decimal(rng, 8, 2),
    "numeric": lambda rng: rng.choice([decimal(rng, 25, 25), decimal(rng, 4, 4), "-inf"]),
    "date": lambda rng: rng.choice([date(rng)] * 5 + ["20240229", "1999-1-8", "Jan 8 1999"]),
    "time": time,
    "timestamp": timestamp,
    "timestamp(2)": timestamp,
    "timestamptz": timestamp,
    "text": lambda rng: rng.choice(WORDS) + rng.choice(WORDS),
    "varchar(3)": lambda rng: rng.choice(["", "abc", "日本語", "ab     ", "a "]),
    "char(4)": lambda rng: rng.choice(["", "abcd", "éé", "ab       ", " a", "éééé "]),
    "bpchar": lambda rng: rng.choice(WORDS),
    "uuid": lambda rng: rng.choice([str, lambda u: u.hex, lambda u: str(u).upper()])(
        uuid.UUID(int=rng.getrandbits(128))),
    "bytea": lambda rng: rng.choice(["\\x" + rng.randbytes(rng.randrange(20)).hex(), "a\\000"]),
    "jsonb": lambda rng: rng.choice(['{"a": [1, "b,c"]}', "null"]),
    "interval": lambda rng: f"{rng.randrange(99)} days",
}


class Text:
    def __init__(self, delimiter="\t", null="\\N", newline="\n"):
        self.delimiter, self.null, self.newline = delimiter, null, newline
        self.options = f"DELIMITER '{delimiter}', NULL '{null}'"

    def escape(self, rng, character):
        if character in "\\\n\r" + self.delimiter or (character in "q\tN" and rng.random() < 0.5):
            letter = {"\n": "n", "\r": "r", "\t": "t"}.get(character, character)
            return "\\" + rng.choice([letter, character, f"{ord(character):03o}",
                                      f"x{ord(character):02x}"])
        return "\\303\\xA9" if character == "é" and rng.random() < 0.3 else character

    def field(self, rng, value):
        return "".join(self.escape(rng, character) for character in value)


class Csv:
    def __init__(self, delimiter=",", null="", newline="\n", quote='"', escape='"', more=""):
        self.delimiter, self.null, self.newline = delimiter, null, newline
        self.quote, self.escape = quote, escape
        self.options = (f"FORMAT csv, DELIMITER '{delimiter}', NULL '{null}', QUOTE $${quote}$$,"
                        f" ESCAPE $${escape}$${more}")

    def quoted(self, value):
        return self.quote + "".join(self.escape * (each in self.quote + self.escape) + each
                                    for each in value) + self.quote

    def field(self, rng, value):
        if value[:1].isalnum() and rng.random() < 0.05:
            return value[0] + self.quoted(value[1:])
        is_special = value == self.null or set(value) & set(f"\r\n{self.delimiter}{self.quote}")
        return self.quoted(value) if is_special or rng.random() < 0.2 else value


FORMATS = {
    "text": Text(),
    "text_crlf": Text("|", "nothing", "\r\n"),
    "csv": Csv(more=", HEADER, FORCE_NULL (c18), FORCE_NOT_NULL (c17, c18, c19)"),
    "csv_crlf": Csv(";", "NULL", "\r\n", "'", "\\", ", FORCE_NULL (c17)"),
}


def odd_lines(rng, form, count):
    return "".join(
        form.delimiter.join([form.null if rng.random() < 0.1 else form.field(rng, make(rng))
                             for make in COLUMNS.values()]) + form.newline for _ in range(count))


def outcome(connection, statement, data=None, failure=None):
    """The command tag, or all that the error says."""
    cursor = connection.cursor()
    try:
        if data is None:
            return cursor.execute(statement).statusmessage
        with cursor.copy(statement) as copy:
            copy.write(data)
            if failure:
                raise failure
        return f"COPY {cursor.rowcount}"
    except psycopg.Error as error:
        report = error.diag
        return (error.sqlstate, report.message_primary, report.message_detail, report.message_hint,
                report.context)


def copy_alike(twins, statement, data=None):
    expected = outcome(twins.heap, statement, data)
    assert outcome(twins.db, statement, data) == expected
    return expected


def check_odd_input(twins, seed, form):
    rng = random.Random(seed)
    columns = ", ".join(f"c{at} {name}" for at, name in enumerate(COLUMNS))
    twins.execute(f"CREATE TABLE t ({columns}) /*by c{rng.choice([2, 6, 17, 19, 20, 24])}*/")
    twins.execute(f"SET TimeZone = '{rng.choice(['UTC', 'Europe/Oslo', 'Etc/GMT+3'])}'")
    twins.execute(f"SET DateStyle = 'ISO, {rng.choice(['DMY', 'MDY'])}'")
    lines = odd_lines(rng, form, 600)
    assert len(lines) * 2 > LEAD_BYTES
    assert copy_alike(twins, f"COPY t FROM STDIN ({form.options})", lines * 3).startswith("COPY")
    twins.check("SELECT t::text FROM t")
    twins.check("SELECT count(*) FROM t a JOIN (SELECT DISTINCT c2, c6, c17 FROM t) b"
                " USING (c2, c6, c17)")
    # Lines inside quotes count too.
    assert copy_alike(twins, f"COPY t FROM STDIN ({form.options})",
                      lines * 2 + "maybe" + form.delimiter * (len(COLUMNS) - 1) + form.newline
                      + lines)[0] == "22P02"
    twins.execute("DROP TABLE t")


@pytest.mark.parametrize("name", FORMATS)
def test_odd_spellings(twins, name):
    check_odd_input(twins, name, FORMATS[name])


@pytest.mark.slow
def test_more_odd_spellings(twins):
    for seed in range(int(os.environ.get("DAMSON_COPY_SEEDS", 20))):
        check_odd_input(twins, seed, list(FORMATS.values())[seed % len(FORMATS)])


def plain_lines(count, newline="\n"):
    return "".join(f"{n},{n}.25,2020-01-02,word,{'w' * 80}{newline}" for n in range(count)).encode()


BAD_LINES = [
    b"x,1,2020-01-02,a,b", b"2147483648,1,2020-01-02,a,b", b"-,1,2020-01-02,a,b",
    b"1,9999999.995,2020-01-02,a,b", b"1,10000000,2020-01-02,a,b", b"1,1.2.3,2020-01-02,a,b",
    b"1,1,2023-02-29,a,b", b"1,1,1900-02-29,a,b", b"1,1,0000-01-01,a,b", b"1,1,2020-13-01,a,b",
    b"1,1,2020-04-31,a,b", b"1,1,2020-01-00,a,b", b"1,1,2020-01-02,too long,b",
    b"1,1,2020-01-02,bad,b", b"1,1,2020-01-02,a", b"x,1,2020-01-02,a,b,c", b"x,y", b"",
    b",1,2020-01-02,a,b", b",x,2020-01-02,a,b", b"1,1,2020-01-02,,b", b"1,1,2020-01-02,a,\xff",
    b"x,1,2020-01-02,a,\xed\xa0\x80", b"1,1,2020-01-02,a,\xc0\x80", b"1,1,2020-01-02,a,\0",
    b"1,1,2020-01-02,a,b\rc", b"1,1,2020-01-02,a,b\r", b"1,1,2020-01-02,a,b\n1,1,2020-01-02,a,b",
    b'1,1,2020-01-02,a,"open', b"1,1,2020-01-02,a,\\0", b"1,1,2020-01-02,a,\\xff", b"\\.", b"\\.x",
    b"1,1,2020-01-02,a,b\\.", b"1,1,2020-01-02,a,b\\",
]


def create_strict_table(twins):
    twins.execute("CREATE DOMAIN word AS varchar(5) NOT NULL CHECK (VALUE <> 'bad')")
    twins.execute("CREATE TABLE t (a int NOT NULL, b numeric(9,2), c date, d word, e text)"
                  " /*by a*/")


@pytest.mark.parametrize("options, newline", [
    ("FORMAT csv", "\n"), ("DELIMITER ',', NULL ''", "\r\n"),
    pytest.param("FORMAT csv", "\r\n", marks=pytest.mark.slow),
    pytest.param("DELIMITER ',', NULL ''", "\n", marks=pytest.mark.slow)])
def test_bad_lines(twins, options, newline):
    create_strict_table(twins)
    lead, tail = plain_lines(LEAD_BYTES // 100, newline), plain_lines(3, newline) + b"z,,,,"
    failures = 0
    for line in BAD_LINES:
        result = copy_alike(twins, f"COPY t FROM STDIN ({options})",
                            lead + line + newline.encode() + tail)
        failures += isinstance(result, tuple)
    # Only an end marker keeps the tail out, and since 18 CSV has none.
    has_marker = "csv" not in options or twins.db.info.server_version < 180000
    assert 0 < failures and (failures < len(BAD_LINES)) == has_marker
    twins.check("SELECT count(*), sum(b) FROM t")


def test_sources_and_endings(twins):
    """The inputs are longer than a piece and a row group, and one has a line longer than both."""
    twins.execute("CREATE TABLE t (gone int, a int NOT NULL, b numeric(9,2), c date, d text,"
                  " e text, f text DEFAULT 'a default that is long', g date DEFAULT 'epoch', h int)"
                  " /*by a*/")
    twins.execute("ALTER TABLE t DROP gone")
    lines = plain_lines(70_000)
    command = "COPY t (a, b, c, d, e) FROM {} (FORMAT csv)"
    with open_folder() as folder:
        (folder / "open").write_bytes(lines + b"1,1,,," + b"y" * 3_000_000 + b"\n2,2,,,last")
        (folder / "marked").write_bytes(lines[:LEAD_BYTES].rpartition(b"\n")[0] + b"\n\\.\n"
                                        + lines + b"\xff")
        (folder / "bad").write_bytes(lines + b"x,,,,\n")
        assert copy_alike(twins, command.format(f"'{folder}/open'")) == "COPY 70002"
        copy_alike(twins, command.format(f"PROGRAM 'cat {folder}/marked'"))
        assert "line 70001" in copy_alike(twins, command.format(f"'{folder}/bad'"))[4]
        copy_alike(twins, command.format("STDIN"), (folder / "marked").read_bytes())
    twins.check("SELECT count(*), sum(a), sum(b), sum(length(e)), f, g, h FROM t GROUP BY f, g, h")
    twins.check("SELECT a, b, c, d FROM t WHERE a IN (1, 32767, 32768, 65536, 69999)")
    assert text_rows(twins.db, "SELECT * FROM damson.check()") == []


def test_a_client_that_gives_up(twins):
    create_strict_table(twins)
    lead = plain_lines(LEAD_BYTES // 100)
    for data in (lead, lead + b"1,1", lead + b"\\.\n"):
        with contextlib.suppress(KeyError):
            outcome(twins.db, "COPY t FROM STDIN (FORMAT csv)", data, KeyError())
        assert scalar(twins.db, "SELECT count(*) FROM t") == 0


@pytest.mark.parametrize("definition, clause, column_list", [
    ("id serial, CHECK (a < 1990)", "", "(a, b, c, d, e)"),
    ("id serial", "", "(a, b, c, d, e)"),
    ("id numeric GENERATED ALWAYS AS (a + b) STORED", "", ""),
    ("UNIQUE (a)", "WHERE a % 2 = 0", ""),
    ("PRIMARY KEY (a)", "", ""),
])
def test_tables_with_rules(twins, definition, clause, column_list):
    twins.execute(f"CREATE TABLE t (a int, b numeric, c date, d text, e text, {definition})"
                  " /*by a*/")
    copy_alike(twins, f"COPY t {column_list} FROM STDIN (FORMAT csv) {clause}", plain_lines(2500))
    twins.check("SELECT * FROM t")
    twins.check("SELECT * FROM t WHERE a = 2400")


@pytest.mark.parametrize("storage", ["distribution = 'replicated'", "distribution = 'random'",
                                     "order_by = 'b'"])
def test_placements(db, storage):
    db.execute("CREATE TYPE size AS ENUM ('word')")
    for kind in ("text", "size"):
        db.execute(f"CREATE TABLE {kind}s (a int, b numeric, c date, d {kind}, e text)"
                   f" USING damson WITH ({storage})")
        assert outcome(db, f"COPY {kind}s FROM STDIN CSV", plain_lines(5000)) == "COPY 5000"
        assert text_rows(db, f"SELECT count(*), count(DISTINCT a), min(d::text) FROM {kind}s") == [
            ("5000", "5000", "word")]
    assert text_rows(db, "SELECT * FROM damson.check()") == []


def test_workers_parse_and_stop(db0):
    """The program reports, as the last row, how many threads its backend has."""
    db0.execute("CREATE TABLE t (a int) USING damson")
    db0.execute("SET damson.threads = 3")
    count_threads = f"ls /proc/{db0.info.backend_pid}/task | wc -l"
    db0.execute(f"COPY t FROM PROGRAM 'yes 0 | head -n 400000; {count_threads}'")
    assert scalar(db0, "SELECT max(a) FROM t") == 4
    db0.execute("SET statement_timeout = 300")
    with pytest.raises(psycopg.errors.QueryCanceled):
        db0.execute("COPY t FROM PROGRAM 'yes 1'")
    db0.execute("RESET statement_timeout")
    db0.execute(f"COPY t FROM PROGRAM '{count_threads}'")
    assert text_rows(db0, "SELECT a FROM t WHERE a > 0 ORDER BY a") == [("1",), ("4",)]
