"""Checks on files that other people made, which the repository does not hold. `.ci/run` calls these."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import d4conv
from tests.tables import FORMATS, contents, outline, read, save, terminated_rows, without

DATA = Path(os.environ["D4CONV_REAL_FILES"]).absolute()
REPLICAS = Path(os.environ["D4CONV_REPLICAS"]).absolute()
TRUTH = {
    folder / name: truth
    for folder in (DATA / "d4rl", REPLICAS)
    for name, truth in json.loads((folder / "expected.json").read_text()).items()
}
each_file = pytest.mark.parametrize("path", TRUTH, ids=lambda path: f"{path.parent.name}/{path.name}")


def answers(path):
    return dict(setting.split("=") for setting in TRUTH[path].get("options", [])[1::2])


def rows_of(path):
    return without(read(path), "metadata")


def starts(data):
    return [episode.first_row for episode in data.episodes]


@each_file
@pytest.mark.parametrize("terminate_on_end", [False, True])
def test_rows_balance_and_every_difference_is_explained(cli, real_qlearning, path, terminate_on_end):
    found, options = cli.json("inspect", path), ["--max-episode-steps", 40, *["--terminate-on-end"] * terminate_on_end]
    assert found["rows"] == found["transitions"] + sum(found["set_aside"].values())
    columns = read(path)
    columns |= {key: columns[key].ravel() for key in ("rewards", "terminals")}  # As D4RL's `get_dataset` does.
    theirs = real_qlearning(columns, 40, terminate_on_end)
    difference = cli.json("diff", path, *options, *TRUTH[path].get("options", []))
    assert (difference["unexplained"], difference["theirs"]) == (0, len(theirs["rewards"]))
    ours = d4conv.qlearning_dataset(path, terminate_on_end, 40)
    for key, values in theirs.items():
        assert (ours[key].dtype, ours[key].shape, ours[key].tobytes()) == (values.dtype, values.shape, values.tobytes())
    assert cli.json("diff", path, *options, "--against", save(theirs, "theirs.npz"))["unexplained"] == 0


@each_file
def test_a_renamed_copy_and_every_output_give_the_same(cli, path):
    wanted, source = contents(d4conv.load(path, **answers(path))), Path("renamed.h5")
    source.write_bytes(path.read_bytes())
    for to in FORMATS:
        source = d4conv.convert(source, f"{to}-v0", to=to, **answers(path)).out
        assert contents(d4conv.load(source)) == wanted
        assert cli.json("check", source)["errors"] == 0


@each_file
def test_a_flagged_splice_is_never_joined(path):
    columns = rows_of(path)
    rows = len(columns["rewards"])
    seam, resumed = rows // 3, 2 * rows // 3
    columns = {key: np.concatenate([values[:seam], values[resumed:]]) for key, values in columns.items()}
    columns["timeouts" if "timeouts" in columns else "terminals"][seam - 1] = 1
    true = TRUTH[path]["starts"]
    wanted = sorted(
        {seam, *(row for row in true if row < seam), *(row - resumed + seam for row in true if row > resumed)}
    )
    found = d4conv.load(save(columns), time_limit="none").transitions(extras=["source_row", "episode"])
    assert (np.diff(np.searchsorted(wanted, found["source_row"], "right")) > 0).tolist() == (
        np.diff(found["episode"]) > 0
    ).tolist()


@each_file
def test_a_copy_joined_to_itself_has_a_reset_between(path):
    columns, true = rows_of(path), TRUTH[path]["starts"]
    rows = len(columns["rewards"])
    start = true[len(true) > 1] if path.name == "hopper_medium.hdf5" else 0  # That file begins in mid-episode.
    doubled = {key: np.concatenate([values, values[start:]]) for key, values in columns.items()}
    found = starts(d4conv.load(save(doubled), time_limit="none"))
    assert rows in found or rows - start < 2


@each_file
@pytest.mark.parametrize("change", ["normalised", "half precision", "no infos"])
def test_with_weaker_evidence_no_flagged_reset_is_crossed(path, change):
    columns = rows_of(path)
    mean, spread = columns["observations"].mean(axis=0), columns["observations"].std(axis=0) + 1e-3
    for key in columns.keys() & {"observations", "next_observations"}:
        if change != "no infos":
            columns[key] = (columns[key] - mean) / spread if change == "normalised" else columns[key].astype("f2")
    columns = without(columns, "infos") if change == "no infos" else columns
    flagged = (columns["terminals"] != 0).ravel() | (columns.get("timeouts", 0) != 0)
    try:
        found = d4conv.load(save(columns), **answers(path)).transitions(extras=["source_row", "episode"])
    except d4conv.AmbiguousError as error:
        assert "misplaced" in str(error)  # noqa: PT017
        return
    goes_on = found["source_row"][:-1][np.diff(found["episode"]) == 0]
    assert not [row for row in TRUTH[path]["starts"][1:] if flagged[row - 1] and row - 1 in goes_on]


def test_the_stale_row_of_maze2d_is_explained(cli):
    said = cli("inspect", DATA / "d4rl/maze2d-umaze-v1.hdf5", "--row", 63).out
    assert "Row 64's observation is a stale copy of row 63's, and is restored to [0.995684, 2.07188" in said
    assert (
        "136 goal switches joined, 136 stale observations restored"
        in cli("convert", DATA / "d4rl/maze2d-umaze-v1.hdf5").out
    )


def test_torchrl_samples_antmaze():
    from torchrl.data import SliceSampler
    from torchrl.data.datasets import D4RLExperienceReplay

    d4conv.convert(DATA / "d4rl/antmaze-large-play-v0.hdf5", "root/antmaze")
    buffer = D4RLExperienceReplay("antmaze", 6400, root="root", download=False, sampler=SliceSampler(slice_len=64))
    slices = buffer.sample().reshape(-1, 64)
    assert (slices["next", "observation"][:, :-1] == slices["observation"][:, 1:]).all()


@pytest.mark.parametrize(
    ("name", "episodes", "transitions", "terminations"),
    [
        ("minari/D4RL/door/human-v2", 25, 6729, None),
        ("robomimic_lift_low_dim.hdf5", 2, 117, 10),
        ("neorl2_simglucose.npz", 62, None, None),
        ("d3rlpy_cartpole.h5", 1582, None, 1448),
        ("sb2_expert_pendulum.npz", 100, None, 0),
    ],
)
def test_other_libraries_files(cli, name, episodes, transitions, terminations):
    data = d4conv.load(DATA / "other" / name)
    assert len(outline(data)) == episodes
    assert transitions in (None, len(data))
    assert terminations in (None, len(terminated_rows(data)))
    assert cli.json("diff", DATA / "other" / name)["unexplained"] == 0
    for to in FORMATS:
        assert contents(d4conv.load(d4conv.convert(DATA / "other" / name, f"{to}-v0", to=to).out)) == contents(data)


def as_lists(values):
    if not isinstance(values, dict):
        return values.tolist()
    return [dict(zip(values, row, strict=True)) for row in zip(*map(as_lists, values.values()), strict=True)]


@pytest.mark.parametrize("path", sorted(DATA.glob("sb3/*.pkl")), ids=lambda path: path.name)
def test_a_replay_buffer_against_its_log(cli, path):
    truth, options = json.loads(path.with_suffix(".truth.json").read_text()), {}
    if "optmem" in path.name:
        assert "time_limit=200" in cli.refusal("convert", path)
        options = {"time_limit": 200}
    data = d4conv.load(path, **options)
    found = data.transitions(extras=["stream", "next/known"])
    fields = ("observations", "actions", "rewards", "next_observations")
    steps = list(zip(*(as_lists(found[key]) for key in (*fields, "terminations")), strict=True))
    for stream, log in enumerate(truth["envs"]):
        falls = [episode["stop"] - 1 for episode in log["episodes"] if episode["terminated"]]
        first = log["steps"] - len(log["rewards"])
        logged = list(
            zip(*(log[key] for key in fields), [step in falls for step in range(first, log["steps"])], strict=True)
        )
        ours = [steps[row] for row in np.flatnonzero((found["stream"] == stream) & found["next/known"])]
        assert all(step in logged for step in ours)
        assert len(ours) >= log["steps"] - log["first_step_kept"] - len(log["episodes"])
    assert sum(data.set_aside.values()) <= len(data.episodes)
