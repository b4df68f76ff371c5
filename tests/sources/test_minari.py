"""Datasets written by Minari itself."""

import os
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

import d4conv
from tests.tables import FORMATS, contents

pytestmark = pytest.mark.filterwarnings("ignore")
STORAGES = ("hdf5", "arrow", "parquet")
SPACE = spaces.Dict(
    {
        "grid": spaces.Box(-9, 9, (2, 3)),
        "pair": spaces.Tuple((spaces.Discrete(5), spaces.Box(0, 9, (1,)))),
        "mission": spaces.Text(20, min_length=0, charset="abcé "),
    }
)


def episode(steps, **infos):
    time = np.arange(steps + 1)
    observations = {
        "grid": np.ones((steps + 1, 2, 3), np.float32) * time[:, None, None].astype(np.float32),
        "pair": (time, time[:, None].astype(np.float32)),
        "mission": [["", "é a", "b"][step % 3] for step in time],
    }
    flags = {"terminations": time[1:] == steps, "truncations": np.zeros(steps, bool)}
    return EpisodeBuffer(
        seed=steps, observations=observations, actions=time[1:] % 2, rewards=time[1:] / 2, infos=infos, **flags
    )


def create(buffers, storage="hdf5", space=SPACE, **options):
    spaces_given = {"observation_space": space, "action_space": spaces.Discrete(2)}
    return minari.create_dataset_from_buffers("lab/made-v0", buffers, data_format=storage, **spaces_given, **options)


@pytest.mark.parametrize("storage", STORAGES)
def test_dict_tuple_and_text_spaces_in_each_storage(storage):
    create([episode(steps, level=np.arange(steps + 1.0)[:, None]) for steps in (3, 1, 4)], storage)
    data = d4conv.load("lab/made-v0")
    last = data.episodes[2]
    assert data.lengths.tolist() == [3, 1, 4]
    assert last.observations["mission"].tolist() == ["", "é a", "b", "", "é a"]
    assert last.observations["pair"]["_index_0"].tolist() == [0, 1, 2, 3, 4]
    assert last.observations["grid"].shape == (5, 2, 3)
    assert (last["info/level"][:, 0].tolist(), last["next/info/level"][:, 0].tolist()) == ([0, 1, 2, 3], [1, 2, 3, 4])
    for number, to in enumerate(FORMATS):
        assert contents(d4conv.load(d4conv.convert("lab/made-v0", f"out-v{number}", to=to).out)) == contents(data)


@pytest.mark.parametrize("storage", STORAGES)
def test_a_round_trip_keeps_spaces_and_seeds(storage):
    original = create([episode(3), episode(2)], storage)
    d4conv.convert("lab/made-v0", Path(os.environ["MINARI_DATASETS_PATH"], "again-v0"), to="minari")
    again = minari.load_dataset("again-v0")
    assert (again.observation_space, again.action_space) == (original.observation_space, original.action_space)
    assert list(again[0].observations["mission"]) == list(original[0].observations["mission"])
    assert again[1].observations["pair"][0].tolist() == [0, 1, 2]
    assert [found["seed"] for found in again.storage.get_episode_metadata([0, 1])] == [3, 2]


@pytest.mark.parametrize("storage", STORAGES)
def test_what_the_collector_records(storage):
    env = minari.DataCollector(gym.make("CartPole-v1"), data_format=storage)
    for seed in range(12):
        env.reset(seed=seed)
        while not env.step(seed % 2)[2]:
            pass
    theirs = env.create_dataset("cartpole-v0")
    for mine, their in zip(d4conv.load("cartpole-v0").episodes, theirs, strict=True):
        assert (mine.observations == their.observations).all()
        assert (mine.terminations == their.terminations).all()


@pytest.mark.parametrize("storage", STORAGES)
def test_jpeg_images_are_decoded_as_minari_decodes_them(storage):
    frames = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
    flags = {"terminations": [False, True], "truncations": [False, False]}
    buffer = EpisodeBuffer(observations=frames, actions=np.zeros(2, int), rewards=[0.0, 1.0], **flags)
    theirs = create([buffer], storage, spaces.Box(0, 255, (32, 32, 3), np.uint8))
    assert (d4conv.load("lab/made-v0").episodes[0].observations == theirs[0].observations).all()


def test_an_info_of_some_episodes_gets_a_presence_mask():
    create([episode(1), episode(2, bonus=np.array([7, 8, 9]))])
    found = d4conv.load("lab/made-v0").transitions(extras=["info/bonus", "present/info/bonus"])
    assert (found["info/bonus"].tolist(), found["present/info/bonus"].tolist()) == ([0, 7, 8], [False, True, True])
