"""Bit for bit against D4RL's own function."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import d4conv
from tests.tables import demo, flat, save


def bits(arrays):
    return {key: (values.dtype.str, values.shape, values.tobytes()) for key, values in arrays.items()}


@pytest.mark.parametrize("terminate_on_end", [False, True])
@pytest.mark.parametrize("name", ["antmaze", "maze2d", "hopper"])
def test_on_each_family(real_qlearning, name, terminate_on_end):
    ours = d4conv.qlearning_dataset(save(demo(name), compression="gzip"), terminate_on_end)
    assert bits(ours) == bits(real_qlearning(demo(name), terminate_on_end=terminate_on_end))


@settings(max_examples=300)
@given(st.integers(1, 30), st.integers(1, 7), st.booleans(), st.sampled_from(["?", "f4", "f8"]), st.data())
def test_on_random_flags_with_and_without_timeouts(real_qlearning, rows, limit, terminate_on_end, dtype, data):
    some = st.sets(st.integers(0, rows - 1))
    columns = flat(rows, data.draw(some), data.draw(st.none() | some))
    columns |= {"terminals": columns["terminals"].astype(dtype), "observations": np.arange(rows)[:, None] / 3}
    ours = d4conv.qlearning_dataset(save(columns, "data.npz"), terminate_on_end, limit)
    assert bits(ours) == bits(real_qlearning(columns, limit, terminate_on_end))


def test_the_limit_is_the_catalogs_else_none():
    columns = flat(1501, timeouts=None)
    assert len(d4conv.qlearning_dataset(save(columns, "hopper_medium.hdf5"))["rewards"]) == 1499
    assert len(d4conv.qlearning_dataset(save(columns))["rewards"]) == 1500
