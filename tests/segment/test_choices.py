import json
from pathlib import Path

import numpy as np
import pytest

import d4conv
from tests.tables import flat, load, save

THREE = flat(9, terminals=[1, 4, 8], infos__a=np.ones(9), infos__b=np.ones(9), logits=np.ones(9))


@pytest.mark.parametrize(
    ("options", "first_rows"),
    [
        ({"episodes": "1:"}, [2, 5]),
        ({"episodes": slice(None, -1)}, [0, 2]),
        ({"episodes": 1}, [2]),
        ({"min_length": 3, "max_length": 3}, [2]),
        ({"min_return": 12}, [2, 5]),
        ({"max_return": 6, "reward_scale": 0.5}, [0, 2]),
        ({"split": 2}, [0, 2, 4, 5, 7]),
    ],
)
def test_picking_and_splitting(options, first_rows):
    data = load(THREE, **options)
    assert [episode.first_row for episode in data.episodes] == first_rows
    assert len(data) + sum(data.set_aside.values()) == 9


def test_values_change_only_when_asked():
    columns = {key: values.astype(np.float64) for key, values in flat(3, terminals=[2]).items()}
    assert load(columns).transitions()["rewards"].dtype == np.float64
    batch = load(columns, reward_scale=10, reward_shift=-5, clip_actions=0.5, float32=True).transitions()
    assert (batch["rewards"].tolist(), batch["actions"][:, 0].tolist()) == ([5, 15, 25], [-0.5, 0, 0.5])
    assert {batch[key].dtype.name for key in ("observations", "next_observations", "actions", "rewards")} == {"float32"}


@pytest.mark.parametrize(
    ("options", "extras"),
    [
        ({"drop": "infos/*"}, ["logits"]),
        ({"drop": ["info/a", "logits"]}, ["info/b"]),
        ({"keep": "infos"}, ["info/a", "info/b"]),
    ],
)
def test_keeping_and_dropping(options, extras):
    assert load(THREE, **options).columns[4:] == extras


def test_the_manifest_records_every_choice(cli):
    cli.json("convert", save(THREE), "-o", "out", "--set", "split=2", "--set", " Reward-Shift = -1", "--drop", "logits")
    manifest = json.loads(Path("out/d4conv.json").read_text())
    assert (manifest["choices"], manifest["dropped"]) == (
        {"split": 2, "reward_shift": -1, "drop": ["logits"]},
        ["logits"],
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"splitt": 2}, "Did you mean split"),
        ({"split": 0}, "split"),
        ({"goals": "halt"}, "keep, stop|clear"),
        ({"min_length": 5}, "none of its 3 episodes"),
        ({"keep": "nothing"}, "names no column"),
        ({"reward_alignment": "next"}, "has no use here"),
    ],
)
def test_bad_choices(options, message):
    with pytest.raises(d4conv.D4convError, match=message):
        load(THREE, **options)
