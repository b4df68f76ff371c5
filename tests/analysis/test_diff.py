import numpy as np
import pytest

import d4conv
from d4conv.segment.batches import Batch
from tests.tables import antmaze, demo, flat, maze2d, save, without


def reasons(found):
    return {detail["reason"]: (detail["rows"], detail["harmful"]) for detail in found["details"]}


HONEST = flat([0, 1, 10, 11, 20, 21], terminals=[1], timeouts=[3], successors=[1, 2, 11, 12, 21, 22])


def test_what_qlearning_dataset_does_to_an_honest_file(cli):
    found = cli.json("diff", save(HONEST))
    assert (found["ours"], found["theirs"], found["identical"], found["unexplained"]) == (6, 4, 3, 0)
    assert reasons(found) == {
        "dropped_at_timeout": ([3], 0),
        "dropped_as_last_row": ([5], 0),
        "successor_is_next_start": ([1], 0),
    }
    assert (found["episode_changes"], found["unmarked_episode_changes"]) == (2, 1)


def test_terminate_on_end_bootstraps_from_the_next_start(cli):
    assert reasons(cli.json("diff", save(HONEST), "--terminate-on-end"))["successor_is_next_start"] == ([1, 3], 1)


def test_without_timeouts_it_counts_steps(cli):
    found = cli.json("diff", save(flat(8, timeouts=None)), "--max-episode-steps", 3)
    assert reasons(found) == {"dropped_at_timeout": ([2, 5], 0)}


def test_an_unflagged_reset(cli):
    found = cli.json("diff", save(antmaze([6, 6], timeouts=[3])))
    assert reasons(found) == {"dropped_at_timeout": ([3], 0), "crosses_unflagged_reset": ([5], 1)}


def test_a_stale_observation(cli):
    found = cli.json("diff", save(maze2d(8, [2])))
    assert reasons(found) == {"dropped_at_timeout": ([2], 0), "stale_observation": ([3], 1)}


def test_a_terminal_that_is_no_termination(cli):
    found = cli.json("diff", save(flat(7, [2, 3], None, episode_terminals=np.arange(7) == 3)))
    assert reasons(found)["terminal_changed"] == ([2], 1)


@pytest.mark.parametrize("name", ["antmaze", "maze2d", "hopper"])
@pytest.mark.parametrize(
    "setting",
    ["reward_shift=-1", "clip_actions=0.5", "episodes=0", "split=9", "goals=stop", "goals=clear", "flags=face_value"],
)
def test_options_explain_what_they_change(cli, real_qlearning, name, setting):
    found = cli.json("diff", f"demo:{name}", "--set", setting)
    assert (found["unexplained"], found["theirs"]) == (0, len(real_qlearning(demo(name))["rewards"]))
    if setting in ("reward_shift=-1", "clip_actions=0.5"):
        assert found["differences"]["changed_by_option"] > 100


@pytest.mark.parametrize("key", ["observation", "next/observation", "action", "next/reward", "next/terminated"])
@pytest.mark.parametrize("row", [1, 2, 3])
def test_a_wrong_value_on_our_side_is_unexplained(cli, monkeypatch, key, row):
    def planted(batch, wanted, right=Batch.__getitem__):
        values = right(batch, wanted).copy()
        if wanted == key:
            values[row] = ~values[row] if values.dtype == bool else values[row] + 0.5
        return values

    monkeypatch.setattr(Batch, "__getitem__", planted)
    found = cli.json("diff", save(maze2d(8, [2])), "--terminate-on-end", code=1)
    assert reasons(found)["unexplained"] == ([row], 1)


@pytest.mark.parametrize("name", ["antmaze", "maze2d", "hopper"])
@pytest.mark.parametrize("saved", ["theirs.npz", "theirs.hdf5"])
def test_against_saved_arrays_gives_what_the_rule_gives(cli, real_qlearning, name, saved):
    found = cli.json("diff", f"demo:{name}", "--against", save(real_qlearning(demo(name)), saved))
    assert found | {"against": ""} == cli.json("diff", f"demo:{name}") | {"against": ""}


def test_against_a_loader_that_drops_and_shuffles_rows(cli):
    order = np.random.default_rng(0).permutation(3000)
    theirs = {key: values[order] for key, values in without(demo("hopper"), "timeouts").items()}
    found = cli.json("diff", "demo:hopper", "--against", save(theirs))
    assert (found["identical"], found["unexplained"]) == (3000, 0)
    assert sum(found["differences"].values()) == found["ours"] - 3000


@pytest.mark.parametrize("key", ["observations", "next_observations", "actions", "rewards", "terminals"])
def test_a_wrong_value_on_their_side_is_unexplained(cli, key):
    theirs = d4conv.qlearning_dataset("demo:hopper")
    theirs[key][7] += True
    assert cli.json("diff", "demo:hopper", "--against", save(theirs), code=1)["unexplained"] == 1
