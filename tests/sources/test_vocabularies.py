"""robomimic's groups, and flat files in other libraries' words."""

import h5py
import numpy as np
import pytest

import d4conv
from tests.tables import FORMATS, flat, load, marks, outline, paths, save, terminated_rows, without


def robomimic(with_successors=True):
    with h5py.File("lift.hdf5", "w") as file:
        file.create_group("data").attrs["env_args"] = '{"env_name": "Lift"}'
        for number in range(11):
            demo, states = file.create_group(f"data/demo_{number}"), 10 * number + np.arange(5, dtype=np.uint8)
            demo["actions"], demo["rewards"], demo["dones"] = np.zeros((4, 2)), [0.0, 0, 1, 1], [0, 0, 1, 1]
            for group, part in (("obs", states[:-1]), ("next_obs", states[1:]))[: 1 + with_successors]:
                demo[f"{group}/joint"] = part[:, None].astype(float)
                demo[f"{group}/image"] = np.broadcast_to(part[:, None, None, None], (4, 8, 8, 3))
        file["mask/valid"] = np.array(["demo_10", "demo_2"], "S")
    return "lift.hdf5"


def test_robomimic_groups_are_episodes_in_numeric_order_and_dones_repeat():
    data = d4conv.load(robomimic())
    assert [episode.observations["image"][0, 0, 0, 0] for episode in data.episodes] == list(range(0, 110, 10))
    assert data.episodes[3].terminations.tolist() == [False, False, True, True]
    assert data.metadata["data@env_args"] == '{"env_name": "Lift"}'


def test_robomimic_without_next_obs():
    episode = d4conv.load(robomimic(with_successors=False)).episodes[1]
    assert (episode.observations["joint"][:, 0].tolist(), episode.final_observation_known) == (
        [10, 11, 12, 13, 13],
        False,
    )


def test_robomimic_filter_masks(cli):
    assert [episode.first_row for episode in d4conv.load(robomimic(), filter="valid").episodes] == [8, 40]
    assert "Did you mean valid" in cli.refusal("convert", "lift.hdf5", "--set", "filter=valdi")


@pytest.mark.parametrize("to", FORMATS)
def test_ogbench_has_final_observation_rows_and_no_rewards(to):
    summary = d4conv.convert(save(without(flat(6, [2, 5], None), "rewards"), "og.npz"), "out-v0", to=to)
    data = d4conv.load(summary.out)
    assert (data.recipe, paths(data), terminated_rows(data)) == ("ogbench", [[0, 1, 2], [3, 4, 5]], [])
    assert "Rewards are missing: the source recorded none." in summary.notes
    assert "rewards" not in data.sample(1)
    with pytest.raises(d4conv.D4convError, match="no rewards"):
        _ = data.returns


def test_dsrl_keeps_costs():
    data = load(flat(2, [1], successors=[1, 2], costs=[0.0, 3.0]))
    assert (data.recipe, data.episodes[0]["costs"].tolist()) == ("dsrl", [0, 3])


def test_neorl2():
    columns = flat([0, 1, 5, 6], [1], [3], [1, 2, 6, 7])
    names = ("obs", "action", "reward", "done", "truncated", "next_obs")
    data = load(
        {name: values.astype("f4").reshape(4, 1) for name, values in zip(names, columns.values(), strict=True)}, "n.npz"
    )
    assert (data.recipe, outline(data)) == ("neorl2", [(0, 2, "terminated"), (2, 2, "timeout")])


def test_in_d3rlpys_layout_only_the_last_row_terminates():
    data = load(flat(7, [2, 3], None, episode_terminals=marks(7, [3, 6]).astype("f4"), discrete_action=False))
    assert (data.recipe, outline(data), terminated_rows(data)) == (
        "d3rlpy",
        [(0, 4, "terminated"), (4, 2, "timeout")],
        [3],
    )


def test_episode_starts():
    columns = without(flat(6, episode_starts=marks(6, [0, 4]), episode_returns=[10, 11]), "t")
    data = load(columns, "expert.npz")
    assert (data.recipe, paths(data), data.returns.tolist()) == ("episode-starts", [[0, 1, 2, 3], [4, 5]], [10, 11])


def test_an_npz_with_a_list_of_info_dicts():
    infos = [{"lives": 3}, {"lives": 2, "event": "hit"}, {"lives": 2}]
    episode = load(flat(3, [2], infos=infos), "data.npz").episodes[0]
    assert (episode["info/lives"].tolist(), episode["info/event"].tolist()) == ([3, 2, 2], ["", "hit", ""])
    assert episode["present/info/event"].tolist() == [False, True, False]


def test_a_compressed_npz_in_fortran_order():
    columns = flat(np.arange(12).reshape(4, 3), [3])
    np.savez_compressed("data.npz", **columns | {"observations": np.asfortranarray(columns["observations"])})
    assert (d4conv.load("data.npz").transitions()["observations"] == columns["observations"]).all()


def test_a_format_is_known_by_its_content():
    assert paths(d4conv.load(save(flat(3), "data.npz").rename("data.hdf5"))) == [[0, 1, 2]]


def demos(*extras):
    """Three steps each, whose observations count from 0, 10, ..."""
    columns = {}
    for number, extra in enumerate(extras):
        own = {"obs/x": 10.0 * number + np.arange(3)[:, None], "actions": np.ones((3, 1)), "rewards": np.ones(3)}
        columns |= {f"data/demo_{number}/{key}": np.asarray(values) for key, values in (own | extra).items()}
    return save(columns)


def test_successors_that_only_some_demos_have_are_kept_but_not_used():
    data = d4conv.load(demos({"next_obs/x": [[1.0], [2.0], [3.0]]}, {}))
    assert [episode.observations["x"].ravel().tolist() for episode in data.episodes] == [[0, 1, 2], [10, 11, 12]]
    assert data.episodes[0]["next_obs/x"].ravel().tolist() == [1, 2]


@pytest.mark.parametrize("to", FORMATS)
def test_an_array_that_is_not_per_step_is_metadata(to):
    source = demos({"initial/q": [[5, 6]], "states": []}, {"initial/q": [[7, 8]], "states": []})
    metadata = d4conv.load(d4conv.convert(source, "out-v0", to=to).out).metadata
    assert (metadata["episodes/initial/q"].tolist(), list(metadata["episodes/initial/q@rows"])) == (
        [[5, 6], [7, 8]],
        [1, 1],
    )


def test_a_demo_whose_column_is_short_is_refused(cli):
    assert "ragged" in cli.refusal("convert", demos({"force": np.ones(3)}, {"force": np.ones(2)}))
