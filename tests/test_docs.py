"""The manual stays true to the product."""

import re

import pytest

from support import GSANALYZE, ROOT, query, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUERIES = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "trace-format.md").read_text(), re.S)
FIXTURE = ROOT / "tests" / "fixtures" / "format-1.sqlite"


def test_the_findings_page_is_what_the_rules_say():
    written = run(GSANALYZE, "explain", "--format", "table").stdout
    assert (ROOT / "docs" / "findings.md").read_text() == written, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_sections_lead_to_them(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / target if target else page).read_text(), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_counts_the_findings():
    count = len(re.findall(r"^### ", run(GSANALYZE, "explain", "--format", "markdown").stdout, re.M))
    assert f"[{count} findings]" in PAGES[0].read_text()


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("sql", QUERIES, ids=range(len(QUERIES)))
def test_each_query_gives_rows(sql):
    assert query(FIXTURE, sql)


@pytest.mark.parametrize("view", ["steps", "layers", "events"])
def test_every_column_is_described(view):
    section = (ROOT / "docs" / "trace-format.md").read_text().split(f"## `{view}`")[1].split("\n## ")[0]
    columns = [row["name"] for row in query(FIXTURE, f"PRAGMA table_info({view})")]
    assert [name for name in columns if f"`{name}`" not in section] == []
