"""Buffers filled by Stable-Baselines3's own learners, against a log of the true steps."""

import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.vec_env import DummyVecEnv

import d4conv
from tests.rollouts import Logged, steps_of
from tests.tables import flat, save


def fill(learner, make, envs, steps, policy="MlpPolicy", **options):
    logs = [[] for _ in range(envs)]
    vector = DummyVecEnv([lambda log=log: Logged(make(), log) for log in logs])
    model = learner(policy, vector, learning_starts=10**6, seed=0, train_freq=1, **{"buffer_size": 900} | options)
    model.learn(steps * envs).save_replay_buffer("buffer.pkl")
    return model, logs


def cartpole():
    return gym.make("CartPole-v1", max_episode_steps=25)


@pytest.mark.parametrize(("size", "kept"), [(900, 100), (210, 70)])
def test_each_env_is_a_stream_oldest_first(size, kept):
    _, logs = fill(DQN, cartpole, 3, 100, buffer_size=size)
    data = d4conv.load("buffer.pkl")
    assert [steps_of(data, stream) for stream in range(3)] == [[step[:3] for step in log[-kept:]] for log in logs]


def test_a_second_call_of_learn_resets_without_a_flag():
    model, _ = fill(SAC, lambda: gym.make("Pendulum-v1"), 1, 10)
    model.learn(10).save_replay_buffer("buffer.pkl")
    assert not model.replay_buffer.dones.any()
    assert [episode.end for episode in d4conv.load("buffer.pkl").episodes] == ["reset", "end_of_data"]


def test_actions_are_scaled_back_to_what_the_env_saw():
    _, logs = fill(SAC, lambda: gym.make("Pendulum-v1"), 1, 20)
    assert d4conv.load("buffer.pkl").transitions()["actions"] == pytest.approx(
        np.array([s[4] for s in logs[0]]), abs=1e-6
    )


def test_dict_observations():
    def make():
        env = cartpole()
        space = gym.spaces.Dict({"state": env.observation_space, "side": gym.spaces.Discrete(2)})
        return gym.wrappers.TransformObservation(env, lambda state: {"state": state, "side": int(state[0] > 0)}, space)

    fill(DQN, make, 2, 40, "MultiInputPolicy")
    found = d4conv.load("buffer.pkl").transitions()["next_observations"]
    assert (found["side"] == (found["state"][:, 0] > 0)).all()
    assert found["state"].shape == (80, 4)


@pytest.mark.parametrize("size", [900, 70])
def test_a_memory_saving_buffer_asks_and_then_never_bootstraps_from_a_start(size):
    saving = {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}
    model, logs = fill(
        DQN, lambda: gym.make("MountainCar-v0", max_episode_steps=20), 1, 110, buffer_size=size, **saving
    )
    assert model.replay_buffer.observations[100 % size, 0].tolist() != logs[0][99][1]
    with pytest.raises(d4conv.AmbiguousError, match="time_limit=20"):
        d4conv.load("buffer.pkl")
    data = d4conv.load("buffer.pkl", time_limit=20)
    assert steps_of(data, 0) == [step[:3] for step in logs[0][-(size - 1) :] if not step[3]]
    assert not data.transitions()["terminations"].any()


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_a_pickle_runs_no_code(cli):
    Path("trap.pkl").write_bytes(pickle.dumps(Trap()))
    assert "allow-list" in cli.refusal("convert", "trap.pkl")


def test_an_object_array_runs_no_code(cli):
    assert "allow-list" in cli.refusal("convert", save(flat(2, infos=[Trap(), Trap()]), "trap.npz"))


def test_a_pickle_of_something_else(cli):
    Path("list.pkl").write_bytes(pickle.dumps([np.ones(3)]))
    assert "no Stable-Baselines3 replay buffer" in cli.refusal("convert", "list.pkl")


def test_a_wrapped_buffer_says_which_returns_are_partial(cli):
    fill(DQN, cartpole, 3, 100, buffer_size=210)
    for source in ("buffer.pkl", d4conv.convert("buffer.pkl").out):
        listed = cli.json("inspect", source, "--episodes")["episode_list"]
        assert [(e["stream"], e["first_row"]) for e in listed if e.get("start_lost")] == [(0, 0), (1, 70), (2, 140)]
        assert [f["rows"] for f in cli.json("check", source)["findings"] if f["code"] == "start_lost"] == [[0, 70, 140]]
