import json
from pathlib import Path

import numpy as np
import pytest

import d4conv
from benchmarks.resets import rollout, score
from d4conv.columns.base import ArrayColumn
from d4conv.segment.batches import Batch
from tests.tables import FORMATS, demo, flat, save, without


def findings(cli, source, code=0):
    return {f["code"]: (f["severity"], f["count"], f["rows"]) for f in cli.json("check", source, code=code)["findings"]}


def test_a_clean_file_has_no_findings(cli):
    assert findings(cli, "demo:hopper") == {}


def test_what_the_recipe_mends_is_a_note(cli):
    found = findings(cli, "demo:antmaze")
    assert found["unflagged_reset"] == ("note", 7, [1000, 2001, 3002, 4003, 5004])
    assert {severity for severity, _, _ in found.values()} == {"note"}


def changed(key, rows, value):
    columns = demo("hopper")
    columns[key][rows] = value
    return columns


def held(rows):
    columns = without(demo("hopper"), "next")
    columns["observations"][rows] = columns["observations"][rows.start]
    return columns


@pytest.mark.parametrize(
    ("columns", "code", "finding"),
    [
        (changed("rewards", [3, 9], np.nan), "non_finite", ("error", 2, [3, 9])),
        (changed("actions", 5, 1.5), "action_out_of_range", ("warning", 1, [5])),
        (held(slice(20, 50)), "frozen_observations", ("warning", 1, [20])),
        (held(slice(20, 22)), "stale_repeats", ("warning", 1, [21])),
        (flat(9, [2, 5, 8], None), "terminals_at_one_length", ("error", 3, [2, 5, 8])),
        (flat(9, [2, 5, 8]), "terminals_at_one_length", ("warning", 3, [2, 5, 8])),
        (flat([0, 1, 2, 7, 0, 1, 2], [2, 3, 6], actions=np.ones(7)), "duplicate_episodes", ("warning", 1, [4])),
    ],
)
def test_faults_are_found_with_their_rows(cli, columns, code, finding):
    assert findings(cli, save(columns), code=int(finding[0] == "error"))[code] == finding


@pytest.mark.parametrize("dropped", ["next", "nothing"])
def test_shuffled_rows(cli, dropped):
    order = np.random.default_rng(0).permutation(2000)
    columns = {key: values[order] for key, values in without(demo("hopper"), dropped).items()}
    assert "shuffled_rows" in findings(cli, save(columns))


def test_the_catalog_knows_the_limit_and_the_checksum(cli):
    columns = flat(np.linspace(0, 1, 1200 * 11).reshape(-1, 11), actions=np.zeros((1200, 3)))
    columns["next_observations"] = np.roll(columns["observations"], -1, axis=0)
    found = findings(cli, save(columns, "hopper_medium-v2.hdf5"))
    assert (found["episode_over_limit"], found["catalog_checksum"][0]) == (("warning", 1, [0]), "warning")


def test_a_probable_reset_is_advice_and_cuts_nothing(cli):
    states, actions, ends = rollout("CartPole-v1", 3000, seed=7)
    path, resets = save(flat(states, actions=actions)), np.flatnonzero(ends[:-1])
    assert findings(cli, path)["probable_reset"] == ("advice", len(resets), resets[:5].tolist())
    assert len(d4conv.load(path).episodes) == 1


def test_the_advice_on_real_dynamics_is_precise():
    states, actions, ends = rollout("CartPole-v1", 5000, seed=1)
    resets, alarms, hits = score({"observation": ArrayColumn(states), "action": ArrayColumn(actions)}, ends)
    assert alarms == hits >= 0.9 * resets > 0


def test_goal_switches_and_stale_rows_raise_no_false_alarms(cli):
    columns = without(demo("maze2d"), "infos", "timeouts")
    assert "probable_reset" not in findings(cli, save(columns))


@pytest.mark.parametrize("to", FORMATS)
def test_one_flipped_byte_anywhere_in_an_output_is_found(cli, to):
    out, rng = (
        d4conv.convert(save(flat(9, [4], [7], infos__a=np.ones(9))), "out-v0", to=to).out,
        np.random.default_rng(0),
    )
    for path in [out] * 40 if out.is_file() else [path for path in out.rglob("*") if path.is_file()]:
        whole = path.read_bytes()
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] ^= 0x41
        path.chmod(0o644)
        path.write_bytes(damaged)
        assert cli("check", out).code in ((1, 2) if path.name in ("d4conv.json", out.name) else (1,)), path
        path.write_bytes(whole)
    assert cli("check", out).code == 0


def test_a_missing_or_short_file_of_an_output(cli):
    d4conv.convert("demo:hopper", "out")
    Path("out/action.memmap").unlink()
    Path("out/episode.memmap").unlink()
    Path("out/episode.memmap").write_bytes(b"0")
    assert set(findings(cli, "out", code=1)) == {"file_missing", "file_size"}
    assert "action.memmap is missing" in cli.refusal("convert", "out", "-o", "again")


@pytest.mark.parametrize("key", ["next/observation", "next/truncated", "episode"])
def test_an_output_that_was_written_wrongly_breaks_an_invariant(cli, monkeypatch, key):
    with monkeypatch.context() as patch:
        right = Batch.__getitem__
        patch.setattr(Batch, "__getitem__", lambda batch, name: np.roll(right(batch, name), name == key, axis=0))
        d4conv.convert("demo:hopper", "out")
    assert key in json.dumps(cli.json("check", "out", code=1)["findings"])
