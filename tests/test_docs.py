"""The manual, run. Blocks marked `console`, `python`, `pycon` and `toml` are; `sh` and `py` need a network."""

import doctest
import re
import shlex
from pathlib import Path

import msgspec
import pytest

from d4conv.evidence import rules
from d4conv.recipe import library, schema
from d4conv.recipe.choices import Choices

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RUN = re.compile(r"^```(console|python|pycon|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", [page for page in PAGES if RUN.search(page.read_text())], ids=lambda page: page.name)
def test_examples(page, cli):
    """A page's blocks share a folder and their variables. A recipe is saved under the name in its first line."""
    names = {}
    for kind, block in RUN.findall(page.read_text()):
        if kind == "python":
            exec(block, names)
        elif kind == "toml":
            path = Path(block.split()[1])
            path.write_text(block)
            library.load(path)
        elif kind == "pycon":
            session = doctest.DocTestParser().get_doctest(block, names, page.name, None, 0)
            assert not doctest.DocTestRunner(optionflags=LOOSELY).run(session, clear_globs=False).failed
            names = session.globs
        else:
            for command, shown in re.findall(r"^\$ d4conv (.*)\n((?:[^$].*\n|\n)*)", block, re.MULTILINE):
                result = cli(*shlex.split(command))
                assert result.code == (2 if shown.startswith("error:") else 0), result
                printed = result.out + result.err
                assert not shown.strip() or doctest.OutputChecker().check_output(shown, printed, LOOSELY), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]


def undocumented(page, names):
    text = (ROOT / "docs" / page).read_text()
    return [name for name in names if not re.search(rf"`[^`\n]*\b{name}\b[^`\n]*`", text)]


def test_every_choice_and_recipe_key_is_documented():
    sections = (schema.Recipe, schema.Match, schema.Roles, schema.Flags, schema.Repairs, schema.Facts)
    kinds = rules.Rule.__args__
    keys = [field.name for section in (*sections, *kinds) for field in msgspec.structs.fields(section)]
    assert undocumented("recipes.md", keys + [kind.__struct_config__.tag for kind in kinds]) == []
    assert undocumented("choices.md", Choices.__struct_fields__) == []
