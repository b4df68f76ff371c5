import numpy as np
import pytest

import d4conv
from tests.tables import demo, flat, load, maze2d, outline, paths, save, terminated_rows, without


def test_a_stale_observation_is_restored(cli):
    # https://github.com/Farama-Foundation/D4RL/issues/204
    summary = cli.json("convert", save(maze2d(4, [1])), "-o", "out")
    assert summary["actions"][:2] == ["1 goal switch joined", "1 stale observation restored"]
    assert paths(d4conv.load("out")) == [pytest.approx([1, 1.02, 1.04, 1.06])]


def test_switches_end_nothing_unless_asked_and_segments_may_have_one_row():
    # https://github.com/Farama-Foundation/D4RL/issues/85
    path = save(maze2d(8, [2, 3]))
    assert outline(d4conv.load(path)) == [(0, 7, "end_of_data")]
    split = d4conv.load(path, split="switches")
    assert outline(split) == [(0, 3, "split"), (3, 1, "split"), (4, 3, "end_of_data")]
    assert paths(split)[1] == pytest.approx([1.06, 1.08])


def test_the_generator_scripts_layout_has_switches_in_terminals():
    # https://github.com/Farama-Foundation/D4RL/issues/176
    columns = maze2d(10, [4])
    data = load(without(columns, "timeouts") | {"terminals": columns["timeouts"]})
    assert (outline(data), terminated_rows(data)) == ([(0, 9, "end_of_data")], [])


def test_reaching_the_controllers_goal_earns_nothing():
    # https://github.com/Farama-Foundation/D4RL/issues/158
    columns = maze2d(8, [3], x=5)
    columns["infos/goal"][:4] = columns["infos/qpos"][3]
    episode = load(columns).episodes[0]
    assert (episode.total_reward, episode["info/goal"][3].tolist()) == (0, episode.observations[3, :2].tolist())


def test_rewards_stay_as_recorded_or_move_to_the_next_state():
    # https://github.com/Farama-Foundation/D4RL/issues/194
    path = save(maze2d(5, [], x=0.45))
    assert d4conv.load(path).episodes[0].rewards.tolist() == [0, 0, 0, 1]
    assert d4conv.load(path, reward_alignment="next").episodes[0].rewards.tolist() == [0, 0, 1, 1]


def test_a_moved_reward_comes_from_the_restored_state():
    episode = load(maze2d(80, [2], x=0.45), reward_alignment="next").episodes[0]
    assert episode.rewards.tolist() == (np.hypot(*(episode.observations[1:, :2] - 1).T) <= 0.5).tolist()
    assert episode.rewards[2] == 1


def test_a_long_move_is_a_reset_with_or_without_a_flag():
    columns = maze2d(30, [], resets=[9, 19])
    columns["timeouts"][9] = True
    assert outline(load(columns)) == [(0, 9, "reset"), (10, 9, "reset"), (20, 9, "end_of_data")]


def test_without_qpos_a_stale_row_is_set_aside():
    data = load(without(maze2d(30, [9, 19]), "infos"))
    assert outline(data) == [(0, 9, "stale"), (11, 8, "stale"), (21, 8, "end_of_data")]
    assert data.set_aside == {"final_observation": 3, "stale_observation": 2}


def test_flags_of_a_subsampled_run_are_not_joined():
    columns = {key: values[::5] for key, values in maze2d(200, [], x=1).items()}
    columns["timeouts"][19] = True
    assert [episode.first_row for episode in load(columns, "maze2d-umaze-v1.hdf5").episodes] == [0, 20]


def test_the_shape_alone_does_not_make_a_maze():
    rng = np.random.default_rng(0)
    data = load(flat(rng.normal(size=(20, 4)), terminals=[9], actions=np.zeros((20, 2))))
    assert (data.recipe, terminated_rows(data)) == ("generic", [9])


def test_fixed_length_plans():
    data = load(demo("maze2d"), split=128, min_length=128)
    assert (data.lengths.tolist(), data.set_aside) == ([128] * 46, {"not_picked": 112})
    assert (data.episodes[0].observations[-1] == data.episodes[1].observations[0]).all()
