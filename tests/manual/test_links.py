"""Every relative link in the README and the docs leads to a file, and to a heading if it names one."""

import re
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from tests.harness.environment import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links_in(page):
    inline = [child for token in tokens_of(page) for child in token.children or ()]
    targets = [
        urlsplit(each.attrs.get("href") or each.attrs["src"])
        for each in inline
        if each.tag in ("a", "img") and each.attrs
    ]
    return [target for target in targets if not target.scheme]


def anchors_in(page):
    """As GitHub makes them from headings."""
    tokens = tokens_of(page)
    titles = [tokens[place + 1].content for place, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def target_of(page, link):
    return (page.parent / unquote(link.path)).resolve() if link.path else page


def broken_links(page):
    def resolves(link):
        target = target_of(page, link)
        return target.exists() and (not link.fragment or link.fragment in anchors_in(target))

    return [link.geturl() for link in links_in(page) if not resolves(link)]


def test_every_link_resolves():
    assert [(str(page.relative_to(ROOT)), link) for page in PAGES for link in broken_links(page)] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {target_of(index, link) for link in links_in(index)}
    assert set(PAGES) - listed == {ROOT / "README.md", index}


def test_a_missing_file_picture_or_heading_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# With `run`, too\n\n[a](#with-run-too) [b](a.md#other) [c](b.md) ![d](d.png) [e](https://x.test)")
    assert broken_links(page) == ["a.md#other", "b.md", "d.png"]
