"""Recorders that reset by themselves, with Gymnasium's own vector environments."""

import gymnasium as gym
import numpy as np
import pytest

import d4conv
from tests.rollouts import Logged, steps_of
from tests.tables import flat, load, paths, save


def rollout(name, mode, steps=300, envs=3, **options):
    """Columns of [time, env], and each environment's true steps."""
    logs = [[] for _ in range(envs)]
    makers = [lambda log=log: Logged(gym.make(name, **options), log) for log in logs]
    vector, rows = gym.vector.SyncVectorEnv(makers, autoreset_mode=mode), []
    state, _ = vector.reset(seed=0)
    vector.action_space.seed(0)
    for _ in range(steps):
        action = vector.action_space.sample()
        successor, reward, terminated, truncated, _ = vector.step(action)
        rows.append((state, action, reward, successor, terminated, truncated))
        state = successor
    names = ("obs", "actions", "rewards", "next_obs", "terminations", "truncations")
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)), logs


ENVIRONMENTS = [("CartPole-v1", {"max_episode_steps": 20}), ("Pendulum-v1", {"max_episode_steps": 30})]


@pytest.mark.parametrize(("name", "options"), [*ENVIRONMENTS, ("FrozenLake-v1", {"max_episode_steps": 6})])
def test_next_step_mode_leaves_no_dummy_rows(name, options):
    columns, logs = rollout(name, "NextStep", **options)
    data = load(columns, "rollout.npz")
    assert [steps_of(data, stream) for stream in range(3)] == [[step[:3] for step in log] for log in logs]
    assert data.set_aside == {"auto_reset_dummy": 900 - sum(map(len, logs))}


@pytest.mark.parametrize(("name", "options"), ENVIRONMENTS)
def test_same_step_mode_never_passes_a_start_off_as_a_successor(name, options):
    columns, logs = rollout(name, "SameStep", **options)
    data = load(columns, "rollout.npz")
    wanted = [[step[:3] for step in log if not any(step[2:4])] for log in logs]
    assert [steps_of(data, stream) for stream in range(3)] == wanted
    assert data.transitions()["terminations"].sum() == columns["terminations"].sum()


@pytest.mark.parametrize(("name", "options"), ENVIRONMENTS)
def test_dummy_rows_without_stored_successors(name, options):
    columns, logs = rollout(name, "NextStep", **options)
    del columns["next_obs"]
    data = load(columns, "rollout.npz")
    for stream, log in enumerate(logs):
        found = steps_of(data, stream)
        assert found == [step[:3] for step in log[: len(found)]]
        assert len(found) >= len(log) - 1


@pytest.mark.parametrize(
    "arrange", [lambda values: values.swapaxes(0, 1), lambda values: values.reshape(-1, *values.shape[2:])]
)
def test_env_first_and_interleaved_rows_give_the_same_streams(arrange):
    columns, logs = rollout("CartPole-v1", "NextStep")
    data = load({key: arrange(values) for key, values in columns.items()}, "rollout.npz")
    assert [steps_of(data, stream) for stream in range(3)] == [[step[:3] for step in log] for log in logs]


def test_a_gridworld_keeps_episodes_that_end_on_the_start_cell():
    data = load(flat([0, 1, 0, 1, 0, 1], timeouts=[1, 3, 5], successors=[1, 0, 1, 2, 1, 0]))
    assert paths(data) == [[0, 1, 0], [0, 1, 2], [0, 1, 0]]


def test_two_readings_that_both_fit_are_a_question():
    columns = flat([0, 1, 0, 0, 1, 0, 0], timeouts=[1, 4], successors=[1, 0, 0, 1, 0, 0, 1], rewards=np.zeros(7))
    with pytest.raises(d4conv.AmbiguousError, match=r"auto_reset=next_step.*auto_reset=same_step"):
        d4conv.load(save(columns))
    assert paths(load(columns, auto_reset="next_step")) == [[0, 1, 0], [0, 1, 0], [0, 1]]
    assert paths(load(columns, auto_reset="same_step")) == [[0, 1], [0, 0, 1], [0, 0, 1]]


def one_env(name, mode, steps, **options):
    columns, [log] = rollout(name, mode, steps, envs=1, **options)
    return {key: values[:, 0] for key, values in columns.items()}, log


@pytest.mark.parametrize(("mode", "steps", "transitions"), [("SameStep", 120, 232), ("NextStep", 123, 240)])
def test_a_seam_between_recordings_does_not_hide_the_recorders_habit(mode, steps, transitions):
    columns, log = one_env("Pendulum-v1", mode, steps, max_episode_steps=30)
    found = load({key: np.concatenate([values, values]) for key, values in columns.items()}, "two.npz").transitions()
    true = {(tuple(step[0]), tuple(step[1])) for step in log}
    assert len(found["rewards"]) == transitions
    assert set(zip(map(tuple, found["observations"]), map(tuple, found["next_observations"]), strict=True)) <= true


def test_a_gridworld_where_most_episodes_end_on_the_start_cell():
    data = load(flat([0, 1] * 6, timeouts=range(1, 12, 2), successors=[1, 0] * 4 + [1, 2, 1, 0]))
    assert paths(data) == [[0, 1, 0]] * 4 + [[0, 1, 2], [0, 1, 0]]


def test_dummy_rows_without_rewards():
    columns, log = one_env("Pendulum-v1", "NextStep", 300, max_episode_steps=30)
    del columns["rewards"]
    assert load(columns, "rollout.npz", rewards="none").set_aside == {"auto_reset_dummy": 300 - len(log)}


def test_likely_dummy_rows_with_sparse_rewards_and_no_successors_are_a_question():
    columns, _ = one_env("Acrobot-v1", "NextStep", 1200, max_episode_steps=40)
    del columns["next_obs"]
    with pytest.raises(d4conv.AmbiguousError, match="auto_reset=next_step"):
        load(columns | {"rewards": np.zeros(1200)}, "rollout.npz")
