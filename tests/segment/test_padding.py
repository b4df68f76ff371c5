"""Rows at the end of a stream that record no step."""

import numpy as np
import pytest

from tests.tables import FORMATS, flat, load, outline, save


def preallocated(states, spare):
    columns = flat(np.c_[states, states], terminals=[2])
    return {
        key: np.concatenate([values, np.zeros_like(values[:1]).repeat(spare, 0)]) for key, values in columns.items()
    }


@pytest.mark.parametrize("spare", [2, 700])
def test_rows_that_were_never_written(cli, spare):
    columns = preallocated([1, 2, 3, 4, 5, 6], spare)
    data = load(columns)
    assert outline(data) == [(0, 3, "terminated"), (3, 2, "end_of_data")]
    assert data.set_aside == {"final_observation": 1, "padding": spare}
    for to in FORMATS:
        cli.json("convert", save(columns), "-o", f"{to}-v0", "--to", to)
        assert cli.json("check", f"{to}-v0")["errors"] == 0
    assert cli.json("diff", save(columns))["differences"]["padding"] == spare - 1


def test_zeros_that_are_a_true_state_stay():
    assert "padding" not in load(preallocated([0, 1, 2, 0, 1, 0], 3)).set_aside


def side_by_side(observations, ended):
    """Two environments as [env, time]; the second never ends."""
    states = np.array([observations, [10, 11, 12, 13, 14]], np.float32)[..., None]
    flags = np.array([ended, [0] * 5], bool)
    return {"obs": states, "next_obs": states + 1, "actions": states, "rewards": states + 1, "terminals": flags}


def test_repeats_of_a_finished_environments_last_step():
    data = load(side_by_side([0, 1, 2, 2, 2], [0, 0, 1, 1, 1]), time_axis=1)
    assert (outline(data), data.set_aside) == ([(0, 3, "terminated"), (5, 5, "end_of_data")], {"padding": 2})


def test_like_episodes_of_one_step_stay():
    assert load(side_by_side([0, 1, 7, 7, 7], [0, 1, 1, 1, 1]), time_axis=1).lengths.tolist() == [2, 1, 1, 1, 5]
