"""The other D4RL families, on files built from each environment's facts."""

import numpy as np
import pytest

import d4conv
from tests.tables import flat, load, outline, save, terminated_rows, without


def robot(lengths, start, dt, terminals=(), timeouts=(), motors=6):
    """Gym v0 layout. Each episode begins at rest at the height `start`, then every joint swings."""
    rng, joints, runs = np.random.default_rng(1), motors + 2, []
    for steps in lengths:
        time, pace = np.arange(steps)[:, None] * dt, rng.uniform(0.3, 0.4, joints + 1) / dt
        swing, speed = 0.04 * (1 - np.cos(pace * time)), 0.04 * pace * np.sin(pace * time)
        speed[1:, 0] += 2
        run = np.c_[swing[:, 1:], speed] + rng.uniform(-0.001, 0.001, (steps, 2 * joints + 1))
        runs.append(run + start * np.eye(2 * joints + 1)[0])
    states = np.concatenate(runs)
    return flat(states, terminals, timeouts, actions=rng.uniform(-1, 1, (len(states), motors)))


def test_the_cheetah_never_terminates_and_keeps_to_no_grid():
    # https://github.com/Farama-Foundation/D4RL/issues/40
    data = load(robot([899, 999, 300], 0, 0.05, terminals=[898], timeouts=[999]))
    assert data.recipe == "gym-v0-halfcheetah"
    assert outline(data) == [(0, 898, "cut"), (899, 998, "reset"), (1898, 299, "end_of_data")]


def test_only_a_hopper_that_is_about_to_fall_terminates():
    columns = robot([200, 200, 50], 1.25, 0.008, terminals=[199, 399], motors=3)
    columns["observations"][380:400, 1] += np.linspace(0, 0.15, 20)
    data = load(columns)
    assert (data.recipe, terminated_rows(data)) == ("gym-v0-hopper", [399])
    assert [episode.first_row for episode in data.episodes] == [0, 200, 400]


def test_a_timeout_at_a_splice_is_kept():
    columns = robot([600], 1.25, 0.008, timeouts=[199])
    columns["observations"][200:, 2:8] += 0.5
    data = load(columns)
    assert (data.recipe, outline(data)) == ("gym-v0-walker2d", [(0, 199, "timeout"), (200, 399, "end_of_data")])


def test_medium_expert_files_are_cut_at_their_seam(cli):
    path = save(robot([1_000_050], 1.25, 0.008, motors=3), "hopper-medium-expert-v0.hdf5")
    listed = cli.json("inspect", path, "--episodes")["episode_list"]
    assert [episode["first_row"] for episode in listed] == [0, 1_000_000]


def test_gym_v1_replay_has_float_flags_and_useless_qpos(cli):
    # https://github.com/Farama-Foundation/D4RL/issues/86, /100 and /145
    states = np.random.default_rng(0).normal(size=(12, 11))
    columns = flat(np.delete(states, [4, 8, 11], axis=0), [3], [6], np.delete(states, [0, 5, 9], axis=0))
    columns |= {"actions": np.zeros((9, 3)), "infos/qpos": np.ones((9, 6)), "rewards": np.ones((9, 1))}
    path = save({key: values.astype(np.float64) for key, values in columns.items()})
    found = cli.json("inspect", path)
    assert (found["recipe"], found["ends"]) == ("gym", {"terminated": 1, "timeout": 1, "end_of_data": 1})
    assert d4conv.load(path).episodes[0].observations[-1] == pytest.approx(states[4])


def hand(lengths, width, motors, terminals=(), timeouts=(), at_rest=True):
    rng = np.random.default_rng(2)
    states = np.concatenate(
        [rng.normal(0, 0.01, (n, width)).cumsum(0) + rng.uniform(-0.3, 0.3, width) for n in lengths]
    )
    speeds = rng.normal(size=(len(states), 30))
    speeds[np.cumsum(lengths) - lengths] *= not at_rest
    return flat(states, terminals, timeouts, actions=rng.uniform(-1, 1, (len(states), motors)), infos__qvel=speeds)


def test_a_demonstration_runs_on_across_false_timeouts():
    # https://github.com/Farama-Foundation/D4RL/issues/137
    data = load(hand([300, 300], 39, 28, terminals=[299, 599], timeouts=[199, 499]))
    assert (data.recipe, outline(data), terminated_rows(data)) == ("adroit", [(0, 299, "cut"), (300, 299, "cut")], [])


def test_a_new_target_ends_a_pen_episode_and_only_a_drop_terminates():
    columns = hand([200, 200, 50], 45, 24, terminals=[399, 449], timeouts=[99, 199, 299], at_rest=False)
    columns["observations"][:, 36:39] = np.repeat([0.1, 0.2, 0.3], [200, 200, 50])[:, None]
    columns["observations"][:, 24:27] = [0, -0.2, 0.25]
    columns["observations"][440:, 26] = np.linspace(0.25, 0.08, 10)
    data = load(columns)
    assert (data.recipe, outline(data)) == (
        "adroit-pen",
        [(0, 199, "timeout"), (200, 199, "cut"), (400, 50, "terminated")],
    )


@pytest.mark.parametrize("with_infos", [True, False])
def test_a_kitchen_demonstration_ends_in_a_truncation(with_infos):
    columns = without(hand([300, 200], 60, 9, terminals=[299, 499], timeouts=[279]), "infos")
    columns["observations"][:, 30:] = 0.5
    data = load(columns | ({"infos": np.repeat([0, 1], [300, 200])} if with_infos else {}))
    assert (data.recipe, outline(data)) == ("kitchen", [(0, 299, "cut"), (300, 199, "cut")])
    assert ("info" in data.columns) == with_infos


def test_minigrids_stale_images_are_set_aside(cli):
    images = np.random.default_rng(0).integers(0, 9, (12, 7, 7, 3)).astype(np.float32)
    images[5] = images[4]
    columns = flat(12, terminals=[4], timeouts=None, infos__pos=np.ones((12, 2))) | {"observations": images}
    summary = cli.json("convert", save(columns), "-o", "out")
    assert summary["set_aside"] == {"final_observation": 2, "stale_observation": 1}
    assert "No released file has confirmed the minigrid recipe." in summary["notes"]


def test_flow_resets_on_a_period_and_crashes_in_between():
    data = load(flat(1100, terminals=[499, 700, 999], timeouts=None), "flow-ring-random-v0.hdf5")
    assert outline(data) == [(0, 499, "cut"), (500, 201, "terminated"), (701, 298, "cut"), (1000, 99, "end_of_data")]


def test_carlas_town_resets_every_5000_rows():
    assert load(flat(5010), "carla-town-v0.hdf5").lengths.tolist() == [4999, 9]
    assert load(flat(5010), "carla-lane-v0.hdf5").lengths.tolist() == [5009]


def test_a_v0_copy_with_made_up_successors_is_still_cut_at_its_resets():
    columns = robot([300, 200], 0, 0.05, timeouts=[100])
    copy = {key: values[:-1] for key, values in columns.items()} | {"next_observations": columns["observations"][1:]}
    assert outline(load(copy)) == [(0, 299, "reset"), (300, 199, "end_of_data")]


def test_a_recorder_that_resets_by_itself_is_not_taken_for_v0():
    columns = robot([200, 200, 50], 1.25, 0.008, terminals=[199, 399], motors=3)
    own = {key: values[:-1] for key, values in columns.items()} | {"next_observations": columns["observations"][1:]}
    assert terminated_rows(load(own)) == [199, 399]


def test_a_point_mass_whose_terminals_end_its_runs_is_no_maze2d():
    states = np.tile(np.c_[1 + 0.02 * np.arange(20), np.ones(20), np.full(20, 2), np.zeros(20)], (4, 1))
    assert terminated_rows(load(flat(states, range(19, 80, 20), actions=np.ones((80, 2))))) == [19, 39, 59, 79]
