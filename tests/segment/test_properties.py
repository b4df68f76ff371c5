"""Random episodes whose truth is known: each observation holds its episode and its step."""

import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import d4conv
from d4conv.columns import scan
from tests.tables import FORMATS, antmaze, contents, files_of, flat, maze2d, save

ENDS = ("terminal", "timeout", "both", "unflagged")


@st.composite
def recordings(draw):
    stored = draw(st.booleans())
    episode = st.tuples(st.integers(1, 9), st.sampled_from(ENDS if stored else ENDS[:3]))
    episodes = [(2, "terminal"), *draw(st.lists(episode, max_size=8)), (draw(st.integers(1, 4)), "unflagged")]
    states = np.array([(number + 1, step) for number, (steps, _) in enumerate(episodes) for step in range(steps)])
    lasts, ends = np.cumsum([steps for steps, _ in episodes]) - 1, np.array([end for _, end in episodes])
    flags = (lasts[np.isin(ends, [kind, "both"])] for kind in ("terminal", "timeout"))
    words = np.array([f"row {row % 5}" for row in range(len(states))])
    return flat(states, *flags, states + np.array([0, 1]) if stored else None, infos__word=words)


@st.composite
def faulty_families(draw):
    rows = draw(st.integers(30, 60))
    flags = sorted(draw(st.sets(st.integers(0, rows - 1), max_size=4)))
    return maze2d(rows, flags) if draw(st.booleans()) else antmaze([rows // 2, rows - rows // 2], flags[:2], flags[2:])


@given(recordings())
def test_rows_balance_and_no_transition_crosses_a_reset(columns):
    data = d4conv.load(save(columns))
    batch = data.transitions(extras=["source_row", "next/known", "episode"])
    steps, known = batch["next_observations"] - batch["observations"], batch["next/known"]
    assert len(data) + sum(data.set_aside.values()) == len(columns["rewards"])
    assert (steps[known] == [0, 1]).all()
    assert (steps[~known] == 0).all()
    assert batch["terminations"][~known].all()
    assert ((np.diff(batch["episode"]) > 0) == (np.diff(batch["observations"][:, 0]) > 0)).all()
    assert (batch["terminations"] == columns["terminals"][batch["source_row"]]).all()
    is_last = np.append(np.diff(batch["episode"]) > 0, True)
    assert (batch["truncations"] == is_last & ~batch["terminations"]).all()
    goes_on = np.append(np.diff(columns["observations"][:, 0]) == 0, False)
    wanted = goes_on | columns["terminals"] | ("next_observations" in columns)
    assert batch["source_row"].tolist() == np.flatnonzero(wanted).tolist()


@given(
    recordings() | faulty_families(), st.sampled_from(FORMATS), st.integers(1, 12), st.integers(1, 4), st.integers(1, 9)
)
def test_the_result_does_not_depend_on_blocks_chunks_or_threads(columns, to, block_rows, threads, chunk_rows):
    with tempfile.TemporaryDirectory(dir=".") as folder, pytest.MonkeyPatch.context() as patch:
        plain, chunked = (Path(folder, name) for name in ("plain", "chunked"))
        plain.mkdir(), chunked.mkdir()
        d4conv.convert(save(columns, plain / "data.hdf5"), plain / "out-v0", to=to)
        with h5py.File(plain / "data.hdf5") as source, h5py.File(chunked / "data.hdf5", "w") as file:
            for key, values in columns.items():
                chunks = (min(chunk_rows, len(values)), 1)[: values.ndim]
                file.create_dataset(
                    key, data=source[key][()], dtype=source[key].dtype, chunks=chunks, compression="gzip"
                )
        patch.setattr(scan, "BLOCK_ROWS", block_rows)
        patch.setattr("d4conv.sources.hdf5_file._SMALL_CHUNK_BYTES", 0)
        patch.setattr("d4conv.segment.splice._PIECE_BYTES", 0)
        patch.setenv("D4CONV_THREADS", str(threads))
        d4conv.convert(chunked / "data.hdf5", chunked / "out-v0", to=to)
        assert contents(d4conv.load(chunked / "out-v0")) == contents(d4conv.load(plain / "out-v0"))
        if to in ("tensordict", "memmap"):
            first, second = (files_of(side / "out-v0") | {"d4conv.json": b""} for side in (plain, chunked))
            assert first == second


@given(recordings() | faulty_families(), st.lists(st.sampled_from(FORMATS), min_size=2, max_size=2))
def test_any_chain_of_outputs_keeps_everything(columns, formats):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        source = save(columns, Path(folder, "data.hdf5"))
        wanted = contents(d4conv.load(source))
        for number, to in enumerate(formats):
            source = d4conv.convert(source, Path(folder, f"out-v{number}"), to=to).out
            assert contents(d4conv.load(source)) == wanted
