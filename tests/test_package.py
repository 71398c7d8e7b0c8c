"""The Debian package, unpacked into a folder of its own."""

import gzip
import re
import subprocess
from pathlib import Path

import pytest

from harness import damson, open_folder, running_cluster, scalar

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def root():
    made = subprocess.check_output(["make", "-s", "package"], cwd=Path(__file__).parent.parent)
    with open_folder() as folder:
        subprocess.run(["dpkg-deb", "--extract", made.splitlines()[-1], folder], check=True)
        yield folder


def test_it_runs_a_distributed_join(root, monkeypatch):
    monkeypatch.setenv("DAMSON", str(root / "usr/bin/damson"))
    with running_cluster(2) as cluster, cluster.connect() as db:
        damson("load", cluster.folder, "shop", "--create", input="id,name\n1,North\n2,South\n")
        damson("load", cluster.folder, "sale", "--create", input="id,shop\n1,2\n2,2\n3,1\n")
        db.execute("SET damson.fallback = error")
        assert db.execute("SELECT name, count(*) FROM sale JOIN shop ON shop.id = sale.shop "
                          "GROUP BY 1 ORDER BY 1").fetchall() == [("North", 1), ("South", 2)]
        assert scalar(db, "SHOW dynamic_library_path").startswith(str(root))


def completions(root, *words):
    script = ('. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
              '_damson "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"')
    return subprocess.check_output(
        ["bash", "-c", script, root / "usr/share/bash-completion/completions/damson",
         root / "usr/bin/damson", *words], text=True).split()


def test_the_manual_and_the_completion_know_every_command_and_option(root):
    usage = damson("--help").stdout
    commands = re.findall(r"^  damson ([a-z]+)", usage, re.MULTILINE)
    options = set(re.findall(r"--[a-z-]+", usage))
    page = gzip.decompress((root / "usr/share/man/man1/damson.1.gz").read_bytes()).decode()
    assert all(word in page.replace("\\-", "-") for word in [*commands, *options])
    assert completions(root, "") == [*commands, "--help", "--version"]
    assert completions(root, "start", "x", "--") == ["--segments", "--port", "--help"]
    offered = {option for command in commands for option in completions(root, command, "-")}
    assert offered == options - {"--version"}
