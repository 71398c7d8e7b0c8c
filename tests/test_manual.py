"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import damson, open_folder

ROOT = Path(__file__).parent.parent
# Each list is one story, on a cluster of its own.
STORIES = {
    "readme": ["README.md"],
    "manual": [f"docs/{name}.md" for name in
               ("getting-started", "keys", "plans", "loading", "reference", "operating")],
}
BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```\n", re.MULTILINE | re.DOTALL)


def run_block(language, text, folder):
    command = {"sh": ["bash", "-e", "-o", "pipefail"],
               "sql": ["damson", "psql", f"{folder}/shop", "-X", "-q", "-v", "ON_ERROR_STOP=1"]}
    path = f"{Path(os.environ['DAMSON']).parent}:{os.environ['PATH']}"
    done = subprocess.run(command[language], input=text.replace("/var/tmp", str(folder)),
                          cwd=folder, env={**os.environ, "PATH": path}, text=True, timeout=300,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, f"{text}\n{done.stdout}"
    return done.stdout


def lines_of(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


@pytest.mark.slow
@pytest.mark.parametrize("story", STORIES)
def test_the_examples_run(story):
    """A `text` block that touches the one before is its output. `sh not-run` is left out."""
    with open_folder() as folder:
        try:
            for page in STORIES[story]:
                output, end = None, None
                for block in BLOCK.finditer((ROOT / page).read_text()):
                    if block[1] in ("sh", "sql"):
                        output, end = run_block(block[1], block[2], folder), block.end()
                    elif block[1] == "text" and block.start() == end:
                        assert lines_of(output) == lines_of(block[2]), page
        finally:
            for layout in folder.glob("*/damson.layout"):
                damson("stop", layout.parent, check=False)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_has_its_target():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("[ce]*/*/README.md")]
    broken = []
    for page in pages:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)",
                                       BLOCK.sub("", page.read_text())):
            target = page.parent / name if name else page
            if not target.exists() or anchor and anchor not in anchors_of(target):
                broken.append(f"{page.relative_to(ROOT)}: {name}#{anchor}")
    assert broken == []


def test_the_reference_names_exactly_what_is_public(db0):
    public = db0.execute(r"""
        SELECT 'damson.' || name FROM (
            SELECT proname FROM pg_proc WHERE pronamespace = 'damson'::regnamespace
            UNION SELECT relname FROM pg_class WHERE relnamespace = 'damson'::regnamespace
        ) object (name) WHERE name NOT LIKE '\_%'
        UNION SELECT name FROM pg_settings WHERE name LIKE 'damson.%'""").fetchall()
    page = (ROOT / "docs/reference.md").read_text()
    assert set(re.findall(r"`(damson\.[a-z]\w*)", page)) == {name for name, in public}
    commands = re.findall(r"^  damson ([a-z][a-z-]*)", damson("--help").stdout, re.MULTILINE)
    assert set(re.findall(r"`damson ([a-z][a-z-]*)", page)) == set(commands)
