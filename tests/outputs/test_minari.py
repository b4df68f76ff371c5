"""The Minari output, as Minari sees it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import minari
import numpy as np
import pytest

import d4conv
from d4conv import checksums
from d4conv.outputs.sinks import Followed
from tests.tables import antmaze, demo, flat, save

pytestmark = pytest.mark.filterwarnings("ignore")


def test_it_goes_into_the_store_with_t_plus_one_rows_and_reference_scores():
    source = save(
        demo("hopper") | {"infos/word": np.array(["", "é"] * 4000)[: len(demo("hopper")["rewards"])]},
        "hopper_medium-v2.hdf5",
    )
    d4conv.convert(source, to="minari")
    theirs, ours = minari.load_dataset("hopper_medium-v2"), d4conv.load(source)
    assert theirs.total_steps == len(ours)
    for their, mine in zip(theirs, ours.episodes, strict=True):
        for field in ("observations", "actions", "rewards", "terminations", "truncations"):
            assert (getattr(their, field) == getattr(mine, field)).all()
        assert theirs.observation_space.contains(their.observations[-1])
        assert theirs.action_space.contains(their.actions[0])
        assert [word.decode() for word in their.infos["word"][:-1]] == mine["info/word"].tolist()
    assert minari.get_normalized_score(theirs, ours.returns) * 100 == pytest.approx(ours.normalized_score())
    assert theirs.filter_episodes(lambda episode: episode.id == 0).total_steps == len(ours.episodes[0])


@pytest.mark.parametrize("lengths", [[9, 9], [900, 20_000, 700]])
def test_an_info_recorded_after_the_step_goes_with_the_observation_that_it_describes(lengths):
    assert d4conv.convert(save(antmaze(lengths, timeouts=[8])), to="minari").episodes == len(lengths)
    for episode in minari.load_dataset("data-v0"):
        assert (episode.infos["qpos"] == episode.observations[:, :15]).all()


@pytest.mark.parametrize("longest", [8, 16, 128, 2048])
@pytest.mark.parametrize("extra", [{}, {"infos/none": np.zeros((1, 0))}, {"infos/word": ["é"]}], ids=str)
def test_the_checksum_that_follows_the_writing_is_that_of_the_finished_file(monkeypatch, longest, extra):
    """Among short episodes, HDF5 puts some values in the gaps that earlier ones left."""
    ends = np.cumsum(longest ** np.random.default_rng(0).random(150) // 1, dtype=int) - 1
    columns = flat(ends[-1] + 1, terminals=ends) | {key: np.repeat(row, ends[-1] + 1, 0) for key, row in extra.items()}
    advanced, settle = [], Followed.settle
    monkeypatch.setattr(Followed, "settle", lambda file, size: advanced.append(settle(file, size)))
    monkeypatch.setattr("d4conv.outputs.sinks._SETTLE_BYTES", 1)
    monkeypatch.setattr("d4conv.columns.scan.BLOCK_ROWS", longest)
    out = d4conv.convert(save(columns), to="minari").out
    recorded = json.loads((out / "d4conv.json").read_bytes())["files"]["data/main_data.hdf5"]
    assert recorded["xxh3"] == checksums.of_file(out / "data/main_data.hdf5")
    assert any(advanced) == ("infos/word" not in extra)


def test_images_are_lossless_and_discrete_actions_discrete():
    frames = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 3), np.uint8)
    d4conv.convert(save(flat(4) | {"observations": frames, "actions": [0, 2, 1, 0]}), to="minari")
    theirs = minari.load_dataset("data-v0")
    assert (theirs[0].observations == frames).all()
    assert theirs.action_space.n == 3


def test_minaris_own_commands():
    def run(*arguments):
        command = [Path(sys.executable).with_name("minari"), *arguments]
        return subprocess.check_output(command, text=True, env=os.environ | {"COLUMNS": "200"})

    store = Path(os.environ["MINARI_DATASETS_PATH"])
    first = d4conv.convert("demo:hopper", store / "first-v0", to="minari", episodes=":3")
    second = d4conv.convert("demo:hopper", store / "lab/second-v1", to="minari", episodes="3:")
    assert "lab/second-v1" in run("list", "local")
    assert "segmented by d4conv" in run("show", "first-v0")
    run("combine", "first-v0", "lab/second-v1", "--dataset-id", "both-v0")
    assert minari.load_dataset("both-v0").total_steps == first.transitions + second.transitions


@pytest.mark.parametrize("name", ["plain", "a.b-v0", "x/one-v0", "data/one-v0"])
def test_a_bad_id_is_refused_before_anything_is_written(cli, name):
    store = Path(os.environ["MINARI_DATASETS_PATH"])
    assert "is no Minari id" in cli.refusal("convert", "demo:hopper", "--to", "minari", "-o", store / name)
    assert not store.exists()
