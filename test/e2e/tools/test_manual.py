"""The examples of the manual run, and its links lead somewhere."""

import re
import sys

import pytest

from harness.manual import PAGES, TUTORIAL, follow_tutorial, read_blocks, read_python
from harness.tools import BUILD, ROOT, compile_in, succeed

PROGRAMS = {
    f"{page.stem}-{index}": text
    for page in PAGES
    for index, (language, text) in enumerate(read_blocks(page))
    if language == "mlir" and "func.func" in text and "attn.mesh" in text
}


def name_page(page):
    return str(page.relative_to(ROOT))


def test_tutorial(tmp_path):
    follow_tutorial(tmp_path, BUILD / "bin")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != TUTORIAL and read_python(page)], ids=name_page
)
def test_python_examples(page, tmp_path):
    succeed(sys.executable, "-c", read_python(page), cwd=tmp_path)


@pytest.mark.quick
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_programs_compile(program, tmp_path):
    compile_in(tmp_path, program, "--target=cpu", "-o", "libmodel.so")


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.quick
@pytest.mark.parametrize("page", PAGES, ids=name_page)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_reference_is_current(tmp_path):
    succeed(ROOT / "scripts/reference.sh", tmp_path)
    succeed("diff", "-r", ROOT / "docs/reference", tmp_path)
