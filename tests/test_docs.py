"""The Python in the README and under docs/ runs as it is printed, and their links resolve."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PYTHON_BLOCK = re.compile(r"^( *)```python\n(?P<code>.*?)^\1```$", re.MULTILINE | re.DOTALL)
TUTORIAL = ROOT / "docs/tutorial.md"
PIN_LINKS = ROOT / ".ci/pin-links"


def script_of(page):
    """A page's Python blocks as one script, each line at its line number in the page."""
    text = page.read_text(encoding="utf-8")
    script = ""
    for block in PYTHON_BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start("code")) - script.count("\n"))
        script += textwrap.dedent(block["code"])
    return script


PAGES = [page for page in [README, *sorted(ROOT.glob("docs/*.md"))] if script_of(page)]


def test_the_readme_shows_what_its_first_example_prints(run_python):
    text = README.read_text(encoding="utf-8")
    *table, prediction = run_python(PYTHON_BLOCK.search(text)["code"]).splitlines()
    assert "```text\n" + "\n".join([*table, prediction[:12]]) in text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_without_an_error_or_a_warning(page, tmp_path, monkeypatch):
    # A process of its own, so that a page's clusters and figures end with it.
    monkeypatch.setenv("MPLBACKEND", "agg")
    run = subprocess.run(
        [sys.executable, "-X", "utf8", "-W", "error", "-c", script_of(page)],
        cwd=tmp_path,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
        check=False,
    )
    assert run.returncode == 0, run.stderr


def test_the_tutorial_draws_one_figure_for_each_image_just_before_it(run_python):
    page = TUTORIAL.read_text(encoding="utf-8").splitlines()
    images = [number for number, line in enumerate(page) if line.startswith("![")]
    script = script_of(TUTORIAL).splitlines()
    script += [""] * (len(page) + 1 - len(script))
    # Count the figures at each image's line, and once more after the last line.
    for number in [*images, len(page)]:
        script[number] = "counts.append(len(plt.get_fignums()))"
    code = "\n".join(["counts = []", *script, "print(counts)"])
    counts = run_python(code, MPLBACKEND="agg", PYTHONUTF8="1").splitlines()[-1]
    assert images
    assert counts == str([*range(1, len(images) + 1), len(images)])


def prose_of(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text(encoding="utf-8"))


def links_in(page):
    return re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]*`", "", prose_of(page)))


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose_of(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_relative_link_and_anchor_resolves():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [(page, link) for page in pages for link in links_in(page) if "://" not in link]
    broken = []
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{page.name}: {link}")
    assert links
    assert not broken


@pytest.mark.skipif(not PIN_LINKS.exists(), reason="the sdist has nothing of CI")
def test_a_description_links_to_the_commit_that_it_was_built_from(tmp_path):
    def pinned(page):
        github = {
            "GITHUB_SERVER_URL": "https://host.example",
            "GITHUB_REPOSITORY": "owner/name",
            "GITHUB_SHA": "abc",
        }
        subprocess.run([sys.executable, PIN_LINKS, page], env=os.environ | github, check=True)
        return page

    page = tmp_path / "page.md"
    page.write_text("![θ](a.gif) [b](b.md#c) [d](https://d.example)", encoding="utf-8")
    assert pinned(page).read_text(encoding="utf-8") == (
        "![θ](https://host.example/owner/name/raw/abc/a.gif) "
        "[b](https://host.example/owner/name/blob/abc/b.md#c) [d](https://d.example)"
    )

    description = pinned(Path(shutil.copy(README, tmp_path)))
    assert len(links_in(description)) == len(links_in(README)) > 0
    assert all(link.startswith("https://") for link in links_in(description))
    assert script_of(description) == script_of(README)
