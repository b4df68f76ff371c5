import h5py
import numpy as np
import pytest

import d4conv
from tests.tables import antmaze, demo, load, outline, save, terminated_rows, without


def test_no_episode_spans_a_reset_and_a_false_timeout_ends_nothing():
    # https://github.com/Farama-Foundation/D4RL/issues/146
    data = load(antmaze([6, 6], timeouts=[3]))
    assert (data.recipe, outline(data)) == ("antmaze", [(0, 5, "reset"), (6, 5, "end_of_data")])


def test_misplaced_timeouts_are_mended_and_reported(cli):
    # https://github.com/Farama-Foundation/D4RL/issues/77
    summary = cli.json("convert", save(antmaze([1001, 1001, 40], timeouts=[998, 1997])), "-o", "out")
    assert summary["actions"][:2] == ["2 false timeouts joined", "2 unflagged resets cut"]
    assert [episode.first_row for episode in d4conv.load("out").episodes] == [0, 1001, 2002]


def test_runs_of_terminals_and_lone_ones_both_mark_the_goal():
    # https://github.com/Farama-Foundation/D4RL/issues/199
    data = load(antmaze([8, 8], terminals=[3, 4, 5, 11], timeouts=[7, 15]))
    assert (outline(data), terminated_rows(data)) == ([(0, 7, "timeout"), (8, 7, "timeout")], [3, 4, 5, 11])


def test_the_last_row_has_no_valid_reward_or_terminal():
    data = load(antmaze([8, 8], terminals=[3, 7], timeouts=[7, 15]))
    assert (terminated_rows(data), data.returns.tolist()) == ([3], [1, 0])


def test_goals_can_stop_an_episode_or_be_cleared():
    # https://github.com/seohongpark/HIQL/issues/2
    path = save(antmaze([10], terminals=[4, 5, 6], timeouts=[9]))
    stopped, cleared = d4conv.load(path, goals="stop"), d4conv.load(path, goals="clear")
    assert (outline(stopped), stopped.set_aside) == ([(0, 5, "terminated")], {"after_success": 5})
    assert (outline(cleared), terminated_rows(cleared), cleared.returns.tolist()) == ([(0, 9, "timeout")], [], [3])


def normalised(columns):
    states = columns["observations"]
    return columns | {"observations": (states - states.mean(axis=0)) / states.std(axis=0)}


@pytest.mark.parametrize(
    "change",
    [
        normalised,
        lambda columns: columns | {"observations": columns["observations"].astype(np.float16)},
        lambda columns: without(columns, "infos/q"),
    ],
)
def test_without_the_qpos_identity_the_goal_shows_the_resets(cli, change):
    path = save(change(demo("antmaze")), "renamed.hdf5")
    summary = cli.json("convert", path, "-o", "out")
    assert summary["recipe"] == "antmaze"
    assert any(note.startswith("Not used as evidence: qpos and qvel") for note in summary["notes"])
    assert [episode.first_row for episode in d4conv.load("out").episodes] == list(range(0, 8008, 1001))


def test_without_infos_true_timeouts_are_used():
    data = load(without(antmaze([30, 30, 9], [4], [29, 59]), "infos"), "antmaze-umaze-v2.hdf5")
    assert outline(data) == [(0, 29, "timeout"), (30, 29, "timeout"), (60, 8, "end_of_data")]


def test_without_infos_misplaced_timeouts_are_never_used():
    path = save(without(demo("antmaze"), "infos"), "antmaze-medium-play-v0.hdf5")
    with pytest.raises(d4conv.AmbiguousError, match="misplaced"):
        d4conv.load(path)
    assert d4conv.load(path, time_limit=1001).lengths.tolist() == [1000] * 8


def test_a_splice_is_a_reset():
    columns = {key: np.concatenate([values[:500], values[700:1500]]) for key, values in demo("antmaze").items()}
    assert [episode.first_row for episode in load(columns).episodes] == [0, 500, 801]


def test_a_reset_that_leaves_the_first_feature_alone_is_still_found():
    columns = antmaze([3000, 3000])
    columns["infos/qpos"][2999, 0] = columns["observations"][3000, 0]
    save(columns, "plain.hdf5")
    with h5py.File("by_feature.hdf5", "w") as file:
        for key, values in columns.items():
            file.create_dataset(key, data=values, chunks=(2000, 1)[: values.ndim], compression="gzip")
    assert d4conv.convert("by_feature.hdf5", "out").episodes == d4conv.convert("plain.hdf5", "plain").episodes == 2


def test_face_value_cuts_at_every_flag():
    data = load(antmaze([8, 8], terminals=[3], timeouts=[7, 15]), flags="face_value")
    assert outline(data) == [(0, 4, "terminated"), (4, 3, "timeout"), (8, 7, "timeout")]


def test_terminals_that_resets_follow_are_terminations():
    data = load(antmaze([8, 5, 6, 7], terminals=[7, 12, 18]))
    assert (data.recipe, terminated_rows(data), data.returns.tolist()) == ("antmaze", [7, 12, 18], [1, 1, 1, 0])
