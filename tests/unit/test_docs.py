import re
from urllib.parse import unquote

import reference

FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"""\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: *(\S+)|\b(?:src|href)="([^"]+)\"""", re.MULTILINE)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ +(.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    slugs = [re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-") for heading in headings]
    return {f"{slug}-{seen}" if (seen := slugs[:index].count(slug)) else slug for index, slug in enumerate(slugs)}


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text()))
    for link in map("".join, LINK.findall(prose)):
        if not re.match(r"[a-z]+:", link):
            file, _, anchor = unquote(link).partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
                yield link


def test_every_relative_link_and_anchor_resolves(repository):
    pages = [repository / "README.md", repository / "CHANGELOG.md", *repository.glob("docs/**/*.md")]
    assert [(page.name, link) for page in pages for link in broken_links(page)] == []


def test_broken_links_are_found(tmp_path):
    (tmp_path / "other.md").write_text("# The `gpufleet` command, again\n```\n# a comment\n```\n## Twice\n## Twice\n")
    good = "[a](other.md#the-gpufleet-command-again) [b](other.md#twice-1) [c](#here) [d](https://example.org) `[e](f)`"
    bad = '[a](gone.md) [b](other.md#a-comment) [c](#there) <img src="gone.png">'
    (tmp_path / "page.md").write_text(f"# Here\n{good}\n{bad}\n")
    assert list(broken_links(tmp_path / "page.md")) == ["gone.md", "other.md#a-comment", "#there", "gone.png"]


def test_the_reference_follows_the_argument_specs(repository):
    assert (repository / "docs/reference.md").read_text() == reference.page(repository), "run make reference"


def test_the_reference_shows_keys_choices_and_defaults_as_typed(tmp_path):
    (tmp_path / "meta").mkdir()
    (tmp_path / "meta/variables.yml").write_text("argument_specs: {}")
    (tmp_path / "roles/demo/meta").mkdir(parents=True)
    (tmp_path / "roles/demo/meta/argument_specs.yml").write_text("""
        argument_specs:
          main:
            short_description: Show
            options:
              demo_mode: {type: str, default: "off", choices: ["off", all], description: "a|b, *c* and `*.d`."}
              demo_users: {type: list, elements: dict, default: [], description: Users.,
                           options: {key: {type: str, required: true, no_log: true, description: A key.}}}
    """)
    assert reference.page(tmp_path).splitlines()[-3:] == [
        r'| `demo_mode` | str | `"off"` | a\|b, \*c\* and `*.d`. Choices: `"off"`, `all`. |',
        "| `demo_users` | list of dict | `[]` | Users. |",
        "| `demo_users[].key` | str | required | A key. A secret. |",
    ]
