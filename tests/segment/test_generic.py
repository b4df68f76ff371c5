"""The episode contract, on tables small enough to check by eye."""

import numpy as np
import pytest

import d4conv
from tests.tables import flat, load, outline, paths, save, terminated_rows


def test_a_stored_successor_is_kept_however_the_episode_ends():
    data = load(flat([0, 1, 10, 11, 20], terminals=[1], timeouts=[3], successors=[1, 2, 11, 12, 21]))
    assert paths(data) == [[0, 1, 2], [10, 11, 12], [20, 21]]
    assert outline(data) == [(0, 2, "terminated"), (2, 2, "timeout"), (4, 1, "end_of_data")]
    assert data.set_aside == {}


def test_a_timeout_never_bootstraps_from_the_next_start():
    # https://github.com/DLR-RM/stable-baselines3/issues/934
    data = load(flat([0, 1, 2, 100, 101], timeouts=[2]))
    assert paths(data) == [[0, 1, 2], [100, 101]]
    assert data.set_aside == {"final_observation": 2}
    assert data.returns.tolist() == [1 + 2 + 3, 4 + 5]


def test_a_termination_without_a_successor_gets_a_marked_copy():
    batch = load(flat([0, 1, 10, 11], terminals=[1])).transitions(extras=["next/known"])
    assert batch["next_observations"][:, 0].tolist() == [1, 1, 11]
    assert batch["next/known"].tolist() == [True, False, True]


def test_terminated_and_truncated_are_kept_apart():
    # https://github.com/Farama-Foundation/D4RL/issues/182
    batch = load(flat(6, terminals=[5], timeouts=[2])).transitions()
    assert batch["truncations"].tolist() == [False, True, False, False, False]
    assert batch["terminations"].tolist() == [False, False, False, False, True]


def test_terminated_wins_where_both_flags_are_set():
    batch = load(flat(4, terminals=[1], timeouts=[1])).transitions()
    assert (batch["terminations"][1], batch["truncations"][1]) == (True, False)


def test_the_unflagged_tail_is_kept():
    # https://github.com/tinkoff-ai/CORL/issues/43
    assert outline(load(flat(9, terminals=[4]))) == [(0, 5, "terminated"), (5, 3, "end_of_data")]


def test_a_collection_cut_is_a_truncation():
    # https://github.com/Farama-Foundation/D4RL/issues/162
    data = load(flat(10, terminals=[6], timeouts=[9], successors=[1, 2, 3, 4, 5, 6, 70, 8, 9, 100]))
    assert outline(data) == [(0, 7, "terminated"), (7, 3, "timeout")]


def test_one_step_is_an_episode_with_two_observations():
    # https://github.com/takuseno/d3rlpy/issues/98
    assert paths(load(flat([5], terminals=[0], successors=[6]))) == [[5, 6]]


def test_a_lone_row_without_a_successor_is_no_episode():
    data = load(flat(5, timeouts=[1, 2]))
    assert (paths(data), data.set_aside) == ([[0, 1], [3, 4]], {"final_observation": 3})


def test_a_stored_successor_shows_an_unflagged_reset():
    # https://github.com/google-deepmind/open_x_embodiment/issues/11
    data = load(flat([0, 1, 10, 11], successors=[1, 2, 11, 12]))
    assert outline(data) == [(0, 2, "reset"), (2, 2, "end_of_data")]


def test_successors_are_compared_in_the_coarser_dtype():
    states = np.linspace(0.1, 0.9, 9)[:, None]
    assert len(load(flat(states[:-1]) | {"next_observations": states[1:]}).episodes) == 1


def test_a_nan_in_both_copies_of_an_observation_is_no_reset():
    assert len(load(flat([0, np.nan, 2], successors=[np.nan, 2, 3])).episodes) == 1


def test_infos_stay_on_their_own_row():
    # https://github.com/Farama-Foundation/D4RL/issues/245 and https://github.com/Farama-Foundation/Minari/issues/265
    data = load(flat(6, timeouts=[2], successors=[1, 2, 30, 4, 5, 60], infos__goal=np.arange(6)))
    assert [episode["info/goal"].tolist() for episode in data.episodes] == [[0, 1, 2], [3, 4, 5]]


def test_what_is_not_per_row_is_metadata():
    # https://github.com/Farama-Foundation/D4RL/pull/104
    data = load(flat(4, metadata__iteration=7, metadata__bias=np.arange(4), weights=np.ones(3)))
    assert {key: np.asarray(value).tolist() for key, value in data.metadata.items()} == {
        "metadata/iteration": 7,
        "metadata/bias": [0, 1, 2, 3],
        "weights": [1, 1, 1],
    }
    assert data.columns == ["observation", "next/observation", "action", "next/reward"]


def test_terminals_at_the_longest_length_are_a_question():
    path = save(flat(8, terminals=[2, 5, 7], timeouts=None))
    with pytest.raises(d4conv.AmbiguousError, match=r"time_limit=3.*time_limit=none"):
        d4conv.load(path)
    assert outline(d4conv.load(path, time_limit=3)) == [
        (0, 2, "time_limit"),
        (3, 2, "time_limit"),
        (6, 2, "terminated"),
    ]
    assert terminated_rows(d4conv.load(path, time_limit="none")) == [2, 5, 7]


def test_reward_that_would_all_be_set_aside_is_a_question():
    path = save(flat(6, timeouts=[2, 5], rewards=[0.0, 0, 1, 0, 0, 1]))
    with pytest.raises(d4conv.AmbiguousError, match=r"final_rows=terminate.*final_rows=set_aside"):
        d4conv.load(path)
    assert terminated_rows(d4conv.load(path, final_rows="terminate")) == [2, 5]
    assert d4conv.load(path, final_rows="set_aside").returns.tolist() == [1, 1]


def test_no_transition_left_is_a_question():
    with pytest.raises(d4conv.AmbiguousError, match="no transition would be left"):
        load(flat(3, timeouts=[0, 1, 2]))


def test_zeros_in_place_of_final_observations_are_unknown_successors():
    states = np.arange(1, 22).reshape(7, 3)
    successors = np.roll(states, -1, axis=0) * ~np.isin(np.arange(7), [2, 6])[:, None]
    assert paths(load(flat(states, timeouts=[2, 6], successors=successors))) == [[1, 4, 7], [10, 13, 16, 19]]


def test_ids_count_although_a_terminal_falls_inside_an_episode():
    data = load(flat([0, 1, 2, 3, 10, 11, 12, 20, 21], terminals=[1], episode_id=[0, 0, 0, 0, 1, 1, 1, 2, 2]))
    assert paths(data) == [[0, 1, 1], [2, 3], [10, 11, 12], [20, 21]]


def test_episodes_that_take_turns_are_told_apart_by_their_ids():
    data = load(flat([0, 10, 1, 11, 2, 12, 20, 13, 21], timeouts=[4, 7], episode_id=[0, 1, 0, 1, 0, 1, 2, 1, 2]))
    assert paths(data) == [[0, 1, 2], [10, 11, 12, 13], [20, 21]]


def test_a_ragged_info_can_be_dropped(cli):
    path = save(flat(4, infos__x=[1, 2, 3]))
    assert "--drop infos/x" in cli.refusal("convert", path)
    assert cli.json("convert", path, "--drop", "infos/x")["transitions"] == 3


def test_half_precision_rewards_do_not_overflow_when_scaled():
    assert load(flat(2, [1], rewards=np.float16([100, 200])), reward_scale=1000).returns.tolist() == [300_000]


@pytest.mark.parametrize(("setting", "said"), [("episodes=::2", "a range A:B"), ("min_return=inf", "min_return")])
def test_a_bad_choice_is_named_in_words(cli, setting, said):
    assert said in cli.refusal("inspect", "demo:hopper", "--set", setting)
