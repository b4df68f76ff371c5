"""The memmap and D4RL outputs, and what holds for every format."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import d4conv
from d4conv.outputs import manifest
from tests.tables import FORMATS, contents, demo, files_of, flat, read, save


def test_memmap_stores_each_observation_once():
    d4conv.convert(save(flat([0, 1, 10, 11, 12], [1], successors=[1, 2, 11, 12, 13])), "out", to="memmap")
    found = {path.stem: np.load(path, mmap_mode="r").ravel().tolist() for path in Path("out").glob("*.npy")}
    assert (found["observations"], found["offsets"]) == ([0, 1, 2, 10, 11, 12, 13], [0, 2, 5])
    assert (found["terminations"], found["truncations"]) == ([0, 1, 0, 0, 0], [0, 0, 0, 0, 1])


@pytest.mark.parametrize("name", ["antmaze", "maze2d", "hopper"])
@pytest.mark.parametrize("options", [{}, {"split": 50}])
def test_qlearning_dataset_never_bootstraps_across_a_reset_of_a_d4rl_output(real_qlearning, name, options):
    summary = d4conv.convert(f"demo:{name}", "out.hdf5", to="d4rl", **options)
    columns = read("out.hdf5")
    theirs = real_qlearning(columns | {"actions": np.arange(summary.transitions)})
    rows, bootstraps = theirs["actions"].astype(int), ~theirs["terminals"]
    true = d4conv.load(f"demo:{name}", **options).transitions()["next_observations"]
    assert (theirs["next_observations"] == true[rows])[bootstraps].all()
    assert (columns["next_observations"] == true).all()
    assert any(f"would drop {summary.transitions - len(rows):,} of" in note for note in summary.notes)


def test_where_terminals_end_nothing_every_episode_ends_in_a_timeout():
    d4conv.convert("demo:antmaze", "out.hdf5", to="d4rl")
    assert np.flatnonzero(read("out.hdf5")["timeouts"]).tolist() == list(range(999, 8000, 1000))


RICH = flat(
    [0, 1, 2, 10, 11, 20, 21],
    terminals=[4],
    timeouts=[2],
    infos__note=["", "é", "日本", "a\nb", "x" * 300, "<b>", "last"],
    infos__deep__image=np.arange(7 * 12, dtype=np.uint8).reshape(7, 2, 2, 3),
    _hidden=np.arange(7, dtype=np.float16),
    metadata__algorithm="SAC",
    metadata__weights=np.arange(100.0).reshape(10, 10),
)


@pytest.mark.parametrize("second", FORMATS)
@pytest.mark.parametrize("first", FORMATS)
def test_every_output_is_a_source_again(cli, first, second):
    d4conv.convert(save(RICH), "first-v0", to=first)
    d4conv.convert("first-v0", "second-v0", to=second)
    assert contents(d4conv.load("second-v0")) == contents(d4conv.load("data.hdf5"))
    assert cli.json("check", "second-v0")["errors"] == cli.json("diff", "second-v0")["unexplained"] == 0
    aside = cli.json("inspect", "second-v0", "--row", 6)["row"]["around"][-1]
    assert (aside["observation"], aside["reward"]) == ([21], 7)


@pytest.mark.parametrize("to", FORMATS)
def test_what_was_stored_at_format_version_1_still_opens(cli, to):
    stored = Path(__file__).parent / "version-1" / f"{to}-v0"
    assert contents(d4conv.load(stored)) == contents(d4conv.load(save(RICH)))
    assert cli.json("check", stored)["errors"] == 0
    repaired = Path(__file__).parent / "version-1" / f"{to}-repaired-v0"
    assert d4conv.load(repaired).episodes[0].observations[:, 0] == pytest.approx([1, 1.02, 1.04, 1.06])
    assert cli.json("diff", repaired)["unexplained"] == 0


@pytest.mark.parametrize("to", FORMATS)
def test_the_bytes_do_not_depend_on_the_thread_count(cli, to):
    source, found = save(demo("antmaze"), compression="gzip"), []
    for threads in (1, 5):
        cli.json("convert", source, "-o", "out-v0", "--to", to, "--threads", threads, "--overwrite")
        found.append(files_of("out-v0"))
    assert found[0] == found[1]


def unlike_twins(own, following, large):
    states, successors = np.array([[large], [2], [3]]), np.array([[2], [3], [large]])
    first, second = states.astype(own), successors.astype(following)
    return flat(3, [2]) | {"observations": first, "next_observations": second}


@pytest.mark.parametrize("to", [None, *FORMATS])
@pytest.mark.parametrize("dtypes", [("i4", "f4"), ("f4", "i4"), ("f4", "f8"), ("f8", "f4"), ("u1", "i1"), ("i8", "f4")])
def test_observations_and_successors_of_unlike_dtypes_keep_their_values(to, dtypes):
    columns = unlike_twins(*dtypes, 2**24 + 129)
    found = d4conv.load(d4conv.convert(save(columns), "out-v0", to=to).out if to else save(columns)).transitions()
    for key in ("observations", "next_observations"):
        assert found[key].tolist() == columns[key].tolist()


@pytest.mark.parametrize("to", ["memmap", "minari"])
@pytest.mark.parametrize("dtypes", [("i8", "f4"), ("f8", "i8"), ("u8", "i8")])
def test_twins_that_no_dtype_holds_are_refused(cli, to, dtypes):
    source = save(unlike_twins(*dtypes, 2**53 + 1))
    assert "no one dtype holds" in cli.refusal("convert", source, "-o", "out-v0", "--to", to)


def test_an_output_is_never_segmented_again(cli):
    d4conv.convert("demo:maze2d", "out", split=100)
    assert len(d4conv.load("out").episodes) == 60
    assert "keeps its episodes" in cli.refusal("convert", "out", "-o", "again", "--set", "flags=face_value")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:100], "manifest, d4conv.json, is damaged"),
        (lambda text: text.replace('"transitions": 5', '"transitions": 4'), "was edited"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "Upgrade d4conv"),
    ],
)
def test_a_damaged_or_newer_manifest(cli, change, cause):
    d4conv.convert(save(RICH), "out")
    path = Path("out", manifest.NAME)
    path.write_text(change(path.read_text()))
    assert cause in cli.refusal("inspect", "out")


def test_an_output_may_be_moved_and_its_manifest_reindented():
    d4conv.convert(save(RICH), "out")
    path = Path(shutil.move("out", "moved"), manifest.NAME)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=4))
    assert contents(d4conv.load("moved")) == contents(d4conv.load("data.hdf5"))
