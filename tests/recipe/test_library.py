from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import d4conv
from d4conv import catalog
from d4conv.recipe import library
from d4conv.recipe.names import portable
from tests.tables import contents, demo, flat, outline, save

MINE = """\
summary = "Données de Zoë"

[columns]
observation = ["état"]

[flags]
terminal = "truncation"

[[resets]]
rule = "small_step"
of = "observation[0:1]"
bound = 2
"""


def mine():
    columns = flat([0, 1, 2, 3, 4, 50, 51, 52, 53, 54], terminals=[7])
    return save(columns | {"état": columns.pop("observations")})


@pytest.mark.parametrize(
    "saved",
    [
        MINE.encode(),
        MINE.replace("\n", "\r\n").encode(),
        MINE.encode("utf-8-sig"),
        MINE.replace('"truncation"', '" Truncation "').replace("small_step", "Small Step").encode(),
        MINE.replace('["état"]', '" État "').replace("\n", "  \n\t").encode(),
    ],
)
def test_a_users_recipe_as_people_save_it(saved):
    Path("my.toml").write_bytes(saved)
    assert outline(d4conv.load(mine(), recipe="my.toml")) == [(0, 4, "reset"), (5, 2, "cut"), (8, 1, "end_of_data")]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (MINE.replace("terminal =", "termnal =").encode(), "flags.termnal is an unknown key. Did you mean terminal?"),
        (MINE.replace("truncation", "stop").encode(), "it is one of: "),
        (MINE.replace("small_step", "smal_step").encode(), "Did you mean small_step"),
        (MINE.replace("bound = 2", "bound = -2").encode(), "resets[0].bound"),
        (MINE.replace("bound = 2", "bound =").encode(), "not valid TOML"),
        (MINE.encode("latin-1"), "Save it as UTF-8"),
        (b'extends = "my.toml"', "extend each other"),
    ],
)
def test_a_bad_recipe(cli, saved, cause):
    Path("my.toml").write_bytes(saved)
    message = cli.refusal("convert", mine(), "--recipe", "my.toml")
    assert message.startswith("error: my.toml: ")
    assert cause in message


@pytest.mark.parametrize("name", library.paths())
def test_each_recipe_states_its_case_and_can_be_copied(cli, name):
    shown = cli.json("recipes", "show", name)
    assert all(shown.get(key) for key in ("summary", "evidence", "sources"))
    Path(f"{name}.toml").write_text(cli("recipes", "show", name).out)
    assert cli.json("recipes", "show", f"{name}.toml") | {"confirmed": ""} == shown | {"confirmed": ""}


def test_each_id_has_one_recipe():
    assert len(catalog.entries()) == 183
    assert {sum(entry.fits(recipe.ids) for recipe in library.builtin()) for entry in catalog.entries().values()} == {1}


@pytest.mark.parametrize("name", ["antmaze", "maze2d", "hopper"])
@pytest.mark.parametrize("alias", ["x.hdf5", "maze2d-umaze-v1.hdf5", "antmaze-umaze-v2.hdf5", "hopper_medium.hdf5"])
def test_a_name_is_only_a_hint(name, alias):
    assert contents(d4conv.load(save(demo(name), alias))) == contents(d4conv.load(f"demo:{name}"))


def test_a_chosen_recipe_wins():
    assert d4conv.load("demo:maze2d", recipe=" Generic").recipe == "generic"


@given(st.lists(st.text("aA./\\ \0é_", max_size=5), unique=True, max_size=8))
def test_any_names_become_distinct_and_stay_inside(names):
    paths = list(portable(names).values())
    assert len({path.casefold() for path in paths}) == len(names)
    assert all(part not in ("", ".", "..") and part.isprintable() for path in paths for part in path.split("/"))
    assert not any(other.startswith(f"{path}/") for path in paths for other in paths)
