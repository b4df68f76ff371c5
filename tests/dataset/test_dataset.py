import os
import pickle
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import BatchSampler, DataLoader

import d4conv
from tests.tables import FORMATS, antmaze, files_of, flat, load, save

SMALL = flat([0, 1, 2, 10, 11, 12, 13], terminals=[2], infos__word=list("abcdefg"))


@pytest.fixture(params=[None, *FORMATS])
def data(request):
    source = save(SMALL)
    return d4conv.load(d4conv.convert(source, "out-v0", to=request.param).out if request.param else source)


def test_episodes(data):
    episode = data.episodes[-1]
    assert (episode.observations[:, 0].tolist(), episode.rewards.tolist()) == ([10, 11, 12, 13], [4, 5, 6])
    assert (episode["info"]["word"].tolist(), episode.total_reward) == (["d", "e", "f"], 22)
    assert repr(episode) == "Episode(1, transitions=3, first_row=3, end='end_of_data')"
    assert repr(data) == "Dataset('data.hdf5', episodes=2, transitions=6, observation=float32[1], action=float32[1])"


def test_n_step_transitions_stop_at_an_episodes_end(data):
    found = data.transitions(n_step=2, gamma=0.5)
    assert found["rewards"].tolist() == [2, 3.5, 3, 6.5, 8, 6]
    assert found["next_observations"][:, 0].tolist() == [2, 2, 2, 12, 13, 13]
    assert found["discounts"].tolist() == [0.25, 0, 0, 0.25, 0.25, 0.5]


def test_returns_to_go_include_the_reward_that_was_set_aside(data):
    assert data.returns_to_go().tolist() == [6, 5, 3, 22, 18, 13]
    assert data.returns_to_go(0.5).tolist() == [2.75, 3.5, 3, 8.875, 9.75, 9.5]


@given(st.sets(st.integers(0, 29), max_size=6), st.integers(1, 12))
def test_n_steps_equal_a_plain_loop_and_stop_at_goal_terminals(terminals, n_step):
    data = load(antmaze([12, 18], terminals, [11]) | {"rewards": np.arange(30) / 30})
    one, found = data.transitions(), data.transitions(n_step, 0.9)
    for row in range(len(data)):
        last = row
        while last - row + 1 < n_step and not (one["terminations"][last] or one["truncations"][last]):
            last += 1
        assert found["rewards"][row] == pytest.approx(
            sum(0.9**k * r for k, r in enumerate(one["rewards"][row : last + 1]))
        )
        assert (found["next_observations"][row] == one["next_observations"][last]).all()
        assert found["terminations"][row] == one["terminations"][last]


def test_samples_are_seeded_whole_transitions(data):
    batch, everything = data.sample(200, 1, extras=["source_row", "info/word"]), data.transitions()
    assert set(batch["source_row"]) == set(range(6))
    assert all((batch[key] == everything[key][batch["source_row"]]).all() for key in batch.keys() & everything.keys())
    assert batch["info/word"].tolist() == ["abcdefg"[row] for row in batch["source_row"]]
    assert torch.equal(data.sample(200, 1, torch=True)["actions"], torch.from_numpy(batch["actions"]))


def test_slices_stay_inside_an_episode(data):
    assert set(map(tuple, data.sample_slices(99, 2, 0)["observations"][..., 0])) == {(0, 1), (1, 2), (10, 11), (11, 12)}
    padded = data.sample_slices(99, 2, 0, pad=True)
    assert set(map(tuple, padded["rewards"][~padded["mask"][:, 1]])) == {(3, 0), (6, 0)}
    with pytest.raises(d4conv.D4convError, match="the longest has 3"):
        data.sample_slices(1, 4)


def test_what_a_caller_gets_is_its_own(data):
    before = files_of(".")
    for values in (data.episodes[0].observations, data.transitions()["observations"], data.sample(9)["observations"]):
        values += 100
    assert (data.transitions()["observations"].max(), files_of(".")) == (12, before)


def test_a_data_loader_with_workers(data):
    loader = DataLoader(data.torch_dataset(extras=["info/word"]), batch_size=2, num_workers=2)
    assert [(batch["rewards"].tolist(), batch["info/word"]) for batch in loader] == [
        ([1, 2], ["a", "b"]),
        ([3, 4], ["c", "d"]),
        ([5, 6], ["e", "f"]),
    ]
    batches = DataLoader(data.torch_dataset(), None, sampler=BatchSampler(range(6), 4, drop_last=False))
    assert [batch["rewards"].tolist() for batch in batches] == [[1, 2, 3, 4], [5, 6]]
    assert pickle.loads(pickle.dumps(data.torch_dataset(3)))[1]["rewards"].tolist() == [4, 5, 6]


def test_a_converted_folder_is_mapped_and_not_sent_to_workers():
    d4conv.convert("demo:antmaze", "out")
    assert len(pickle.dumps(d4conv.load("out").torch_dataset())) < 1000


def test_normalised_scores():
    assert d4conv.normalized_score("hopper-medium-v2", [-20.272305, 3234.3]) == pytest.approx([0, 100])
    with pytest.raises(d4conv.D4convError, match="no reference scores"):
        load(SMALL).normalized_score()


def test_without_torch_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    data = load(SMALL)
    for call in (data.to_tensordict, lambda: data.sample(1, torch=True)):
        with pytest.raises(ImportError, match="`torch` extra"):
            call()


@pytest.mark.parametrize("kind", [list, np.array, torch.tensor])
def test_any_list_of_numbers_gives_a_batch_of_windows(kind):
    windows = load(SMALL).torch_dataset(2, extras=["source_row"])
    assert windows[kind([0, 2])]["source_row"].tolist() == [[0, 1], [3, 4]]


@pytest.mark.parametrize("to", FORMATS)
def test_an_open_dataset_does_not_depend_on_the_working_folder(to):
    data = d4conv.load(d4conv.convert(save(SMALL), "out-v0", to=to).out)
    os.chdir("/")
    assert data.returns.tolist() == pickle.loads(pickle.dumps(data)).returns.tolist() == [6, 22]


@pytest.mark.parametrize("to", FORMATS)
def test_an_open_dataset_never_mixes_in_its_replacement(to):
    data = d4conv.load(d4conv.convert(save(SMALL), "out-v0", to=to).out)
    d4conv.convert("data.hdf5", "out-v0", to=to, overwrite=True, reward_scale=100)
    assert data.transitions()["rewards"].tolist() == [1, 2, 3, 4, 5, 6]
    for call in (lambda: data.returns, lambda: pickle.loads(pickle.dumps(data))):
        with pytest.raises(d4conv.D4convError, match="replaced"):
            call()


def test_scores_stop_at_the_goal_and_ignore_reward_shaping():
    path = save(antmaze([8, 8], terminals=[3, 4]), "antmaze-umaze-v2.hdf5")
    shifted = d4conv.convert(path, "out", reward_shift=-1).out
    for data in (d4conv.load(path), d4conv.load(shifted), d4conv.load(shifted, reward_scale=10, reward_shift=5)):
        assert data.normalized_score() == pytest.approx([100, 0])


def test_a_column_with_the_name_of_one_of_ours_is_not_lost():
    data = load(flat(3, [2], discounts=[7, 8, 9], mask=[4, 5, 6]))
    assert data.transitions(extras=["discounts"])["source_discounts"].tolist() == [7, 8, 9]
    assert data.torch_dataset(2, pad=True, extras=["mask"])[2]["source_mask"].tolist() == [6, 0]


@pytest.mark.parametrize(
    "call",
    [lambda data: data.sample(1e3), lambda data: data.transitions(gamma=99), lambda data: data.to_tensordict("x")],
)
def test_senseless_arguments_are_refused(call):
    with pytest.raises(d4conv.D4convError):
        call(load(SMALL))
