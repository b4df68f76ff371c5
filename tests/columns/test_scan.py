"""Blocks, and the threads that read them."""

import os
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from d4conv.columns import scan
from d4conv.columns.base import ArrayColumn
from d4conv.columns.threads import on_own_core, reading_pool

CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
several_cores = pytest.mark.skipif(len(CORES) < 2, reason="needs a system that can choose among cores")


@given(st.integers(1, 60), st.integers(1, 12), st.integers(1, 9), st.sets(st.integers(0, 59)))
def test_blocks_cover_each_row_once_and_begin_at_a_near_seam(rows, block_rows, stripe, seams):
    wide, narrow = ArrayColumn(np.arange(rows * 7).reshape(rows, 7)), ArrayColumn(np.arange(rows))
    wide.stripe = stripe
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scan, "BLOCK_BYTES", block_rows * 64)
        edges = [0]
        for block in scan.scan({"wide": wide, "narrow": narrow}, seams=np.array(sorted(seams), np.int64)):
            assert block.start == edges[-1] < block.stop <= block.start + block_rows
            assert (block["wide"] == wide.values[block.start : block.stop]).all()
            assert block.extended("narrow").tolist() == [*range(block.start, block.stop), min(block.stop, rows - 1)]
            edges.append(block.stop)
    assert edges[-1] == rows
    for start, stop in pairwise(edges[:-1]):
        near = [seam for seam in seams if block_rows / 2 + 0.5 < seam - start <= block_rows]
        assert stop == max(near, default=start + block_rows)


def test_the_first_rows_cost_only_the_stripes_that_hold_them():
    column, stops = ArrayColumn(np.arange(100_000)), []
    column.stripe, column.read = 1000, lambda start, stop: stops.append(stop) or column.values[start:stop]
    assert [block.extended("x").tolist() for block in scan.scan({"x": column}, 900)] == [list(range(901))]
    assert stops == [1000]


def cores_during_and_after():
    with on_own_core():
        during = os.sched_getaffinity(0)
    return during, os.sched_getaffinity(0)


@several_cores
def test_a_reader_keeps_to_one_core_only_for_a_while():
    with reading_pool(len(CORES)) as pool:
        during, after = pool.submit(cores_during_and_after).result()
    assert (len(during), after) == (1, CORES)


@several_cores
def test_the_callers_thread_and_a_smaller_pool_stay_free():
    with reading_pool(len(CORES) - 1) as pool:
        assert pool.submit(cores_during_and_after).result() == cores_during_and_after() == (CORES, CORES)


@several_cores
def test_a_system_may_refuse_the_choice_of_core(monkeypatch):
    def refuse(thread, cores):
        raise PermissionError

    monkeypatch.setattr(os, "sched_setaffinity", refuse)
    with reading_pool(len(CORES)) as pool:
        assert pool.submit(cores_during_and_after).result() == (CORES, CORES)
