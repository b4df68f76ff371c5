from pathlib import Path

import pytest

import d4conv
from tests.tables import demo, outline, save, without


@pytest.mark.parametrize(
    "names",
    [("s", "s_prime", "ctrl", "payoff", "fell", "expired"), ("c1", "c2", "c3", "c4", "c5", "time_limit_hit")],
)
def test_a_draft_converts_an_unknown_file(cli, names):
    path = save(dict(zip(names, demo("hopper").values(), strict=True)), "mine.npz")
    assert "d4conv recipes draft mine.npz" in cli.refusal("convert", path)
    Path("my.toml").write_text(cli("recipes", "draft", path).out)
    ours, wanted = d4conv.load(path, recipe="my.toml"), d4conv.load("demo:hopper")
    assert outline(ours) == outline(wanted)
    assert all((values == wanted.transitions()[key]).all() for key, values in ours.transitions().items())


def test_a_draft_points_to_resets_that_no_flag_marks(cli):
    columns = demo("hopper")
    found = cli.json("recipes", "draft", save(without(columns, "next", "timeouts")))
    assert found["probable_resets"] == columns["timeouts"].nonzero()[0].tolist()
    assert "it seems to end episodes" in found["evidence"][0]


def test_a_name_cannot_break_out_of_the_draft(cli):
    path = save(demo("hopper") | {'x"\n[choices]\nexternal = true': demo("hopper")["rewards"]}, "mine.npz")
    Path("my.toml").write_text(cli("recipes", "draft", path).out)
    assert cli.json("recipes", "show", "my.toml").get("choices", {}) == {}
