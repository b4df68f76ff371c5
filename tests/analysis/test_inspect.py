import pytest

from tests.tables import antmaze, flat, maze2d, save


def test_the_overview(cli):
    path = save(antmaze([8, 8], terminals=[3, 4], timeouts=[5]), "antmaze-umaze-v0.hdf5")
    found = cli.json("inspect", path)
    assert [found[key] for key in ("recipe", "rows", "episodes", "transitions")] == ["antmaze", 16, 2, 14]
    assert (found["set_aside"], found["ends"]) == ({"final_observation": 2}, {"reset": 1, "end_of_data": 1})
    assert found["raw_flags"] == {"segments": 4, "single_row_segments": 2, "false_cuts": 3, "missed_resets": 1}
    assert (found["returns"]["max"], found["normalized_scores"]["mean"]) == (2, 50)
    assert [column["source"] for column in found["columns"] if column["after_step"]] == ["infos/qpos", "infos/qvel"]
    text = cli("inspect", path).out
    assert "16 = 14 transitions + set aside: 2 final observation" in text
    assert text.count("\n") < 30


def test_episodes_can_be_sorted_and_limited(cli):
    arguments = ("inspect", save(flat(9, [1, 4])), "--episodes", "--sort", "return", "--descending", "--limit", 2)
    assert cli.json(*arguments)["episode_list"] == [
        {"episode": 2, "first_row": 5, "transitions": 3, "return": 30, "end": "end_of_data"},
        {"episode": 1, "first_row": 2, "transitions": 3, "return": 12, "end": "terminated"},
    ]
    assert "2 of 3 episodes" in cli(*arguments).out


@pytest.mark.parametrize(
    ("columns", "row", "sentence"),
    [
        (maze2d(8, [2]), 2, "Row 3's observation is a stale copy of row 2's, and is restored to [1.06, 1, 2, 0]."),
        (antmaze([6, 6]), 5, "a reset follows, so the episode is truncated here (qpos and qvel differ"),
        (antmaze([6, 6], [2]), 2, "it stops bootstrapping, but the episode goes on"),
        (flat(4, [1]), 1, "a copy of its own observation stands in"),
        (flat(4), 0, "Row 0 has no flag: it ends nothing."),
    ],
)
def test_a_row_is_explained(cli, columns, row, sentence):
    assert sentence in cli("inspect", save(columns), "--row", row).out


def test_a_row_that_is_not_there(cli):
    assert "rows are 0 to 3" in cli.refusal("inspect", save(flat(4)), "--row", 4)


def test_an_ambiguous_file_can_still_be_inspected(cli):
    assert "Convert would stop and ask" in cli("inspect", save(flat(9, [2, 5, 8], None))).out
