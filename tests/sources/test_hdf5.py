"""HDF5 as people write it gives what h5py gives."""

import tempfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import d4conv
from d4conv.sources import hdf5_chunks, hdf5_file
from tests.tables import contents, demo, flat, load, outline, save, without


@st.composite
def layouts(draw):
    shape = (draw(st.integers(1, 40)), *draw(st.lists(st.integers(1, 6), max_size=2)))
    options = {"shape": shape, "dtype": draw(st.sampled_from(["<f4", ">f4", "<f8", ">i2", "<f2", "u1", "?"]))}
    if draw(st.integers(0, 4)):
        options |= {
            "chunks": tuple(draw(st.integers(1, side)) for side in shape),
            "compression": draw(st.sampled_from([None, "gzip", "gzip", "lzf"])),
            "shuffle": draw(st.booleans()),
            "fletcher32": not draw(st.integers(0, 4)),
            "maxshape": draw(
                st.sampled_from(
                    [
                        None,
                        (None, *shape[1:]),
                        (None,) * len(shape),
                        (*shape[:-1], None),
                        (50,) * len(shape),
                        (None, 9, 9)[: len(shape)],
                    ]
                )
            ),
        }
    return options | {"fillvalue": draw(st.sampled_from([None, 1]))}


@settings(max_examples=300)
@given(layouts(), st.sampled_from([0, 512]), st.sampled_from(["earliest", "latest"]), st.booleans(), st.data())
def test_direct_reading_equals_h5py(options, user_block, version, oversized, data):
    rows = options["shape"][0]
    values = np.random.default_rng(0).integers(0, 99, options["shape"]).astype(options["dtype"])
    written, start, stop = (data.draw(st.integers(0, rows)) for _ in range(3))
    start, stop = sorted([start, stop])
    with tempfile.TemporaryDirectory(dir=".") as folder, pytest.MonkeyPatch.context() as patch:
        path = Path(folder, "data.hdf5")
        with h5py.File(path, "w", userblock_size=user_block, libver=version) as file:
            dataset = file.create_dataset("x", **options)
            dataset[:written] = values[:written]
            if dataset.chunks and data.draw(st.booleans()):  # A chunk that skipped its filters.
                skipped = 2 ** dataset.id.get_create_plist().get_nfilters() - 1
                raw = np.arange(np.prod(dataset.chunks)).astype(dataset.dtype).tobytes()
                dataset.id.write_direct_chunk((0,) * values.ndim, raw, filter_mask=skipped)
        patch.setattr(hdf5_file, "_SMALL_CHUNK_BYTES", 0)
        patch.setattr(hdf5_chunks, "STRIPE_BYTES", 8 if oversized else 1 << 24)
        file = hdf5_file.Hdf5File(path)
        column, wanted = file.column("x", file.root["x"].id), file.root["x"][start:stop]
        found = column.read(start, stop)
        assert found.dtype.isnative
        assert (found.shape, found.tolist()) == (wanted.shape, wanted.tolist())
        assert (
            column.read_features(start, stop, slice(1, 3)).tolist() == wanted.reshape(-1, column.width)[:, 1:3].tolist()
        )


def test_plain_gzip_is_inflated_without_h5py(monkeypatch):
    path = save(demo("antmaze"), compression="gzip", shuffle=True)
    file = hdf5_file.Hdf5File(path)
    monkeypatch.delattr(h5py.Dataset, "__getitem__")
    assert (file.column("", file.root["observations"].id).load() == demo("antmaze")["observations"]).all()


CLEAN = flat([0, 1, 10, 20, 21, 22], terminals=[1], timeouts=[2], successors=[1, 2, 11, 21, 22, 23])
FLAGS = ("terminals", "timeouts")


def renamed(**names):
    return {names.get(key, key): values for key, values in CLEAN.items()}


@pytest.mark.parametrize(
    "columns",
    [
        CLEAN | {key: CLEAN[key].astype(np.int64) for key in FLAGS},
        CLEAN | {key: CLEAN[key].astype(np.float16)[:, None] for key in FLAGS},
        CLEAN | {"rewards": CLEAN["rewards"][:, None]},
        {key: values.astype(values.dtype.newbyteorder(">")) for key, values in CLEAN.items()},
        {key.upper(): values for key, values in CLEAN.items()},
        renamed(observations="Obs", next_observations="next_obs", terminals="terminations", timeouts="Truncations"),
        renamed(terminals="dones"),
        renamed(terminals="dones") | {"dones": CLEAN["terminals"] | CLEAN["timeouts"]},
    ],
)
@pytest.mark.parametrize("name", ["data.hdf5", "data.npz"])
def test_ordinary_variations_give_the_clean_result(columns, name):
    assert contents(load(columns, name)) == contents(load(CLEAN, "clean.hdf5"))


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.uint8])
def test_scalar_observations_and_discrete_actions_keep_their_dtypes(dtype):
    states = {key: CLEAN[key][:, 0].astype(dtype) for key in ("observations", "next_observations")}
    data = load(CLEAN | states | {"actions": np.arange(6)})
    episode = data.episodes[0]
    assert (episode.observations.dtype, episode.observations.tolist(), episode.actions.tolist()) == (
        dtype,
        [0, 1, 2],
        [0, 1],
    )


def test_dict_observations():
    parts = {
        f"{key}/{part}": CLEAN[key] * factor for key in CLEAN if "obs" in key for part, factor in (("a", 0), ("b", 1))
    }
    data = load({key: values for key, values in CLEAN.items() if "obs" not in key} | parts | {"timeouts": np.zeros(6)})
    assert outline(data) == [(0, 2, "terminated"), (2, 1, "reset"), (3, 3, "end_of_data")]
    assert data.episodes[1].observations["b"].tolist() == [[10], [11]]


def test_soft_links_are_followed_and_a_loop_is_not():
    path = save(without(CLEAN, "actions") | {"raw/torque": CLEAN["actions"]})
    with h5py.File(path, "a") as file:
        file["actions"], file["raw/up"] = h5py.SoftLink("/raw/torque"), h5py.SoftLink("/")
    assert (d4conv.load(path).transitions()["actions"] == CLEAN["actions"]).all()


def test_attributes_are_kept():
    path = save(CLEAN)
    with h5py.File(path, "a") as file:
        file.attrs["author"], file["actions"].attrs["range"] = "Zoë", [-1.0, 1.0]
    metadata = d4conv.load(d4conv.convert(path, "out").out).metadata
    assert (metadata["@author"], metadata["actions@range"].tolist()) == ("Zoë", [-1, 1])


def test_a_damaged_chunk_is_named_with_its_rows(cli):
    with h5py.File(save(without(demo("hopper"), "actions")), "a") as file:
        dataset = file.create_dataset("actions", data=demo("hopper")["actions"], chunks=(2000, 1), compression="gzip")
        dataset.id.write_direct_chunk((2000, 1), zlib.compress(bytes(8000))[:-9] + b"nonsense!")
    assert "column actions at rows 2,000 to 3,999 is damaged" in cli.refusal("convert", "data.hdf5")


def test_a_missing_filter_is_named_with_its_package(cli):
    with h5py.File(save(CLEAN), "a") as file:
        dataset = file.create_dataset("extra", (6,), "f4", chunks=(6,), compression=32123, allow_unknown_filter=True)
        dataset.id.write_direct_chunk((0,), b"opaque")
    message = cli.refusal("convert", "data.hdf5")
    assert all(part in message for part in ("extra", "32123", "hdf5plugin"))


@pytest.mark.parametrize("how", ["link", "storage", "virtual"])
def test_other_local_files_stay_out_unless_asked_for(cli, how):
    secret = np.arange(6, dtype=np.uint8)
    Path("secret.bin").write_bytes(secret.tobytes())
    save({"x": secret}, "secret.hdf5")
    with h5py.File(save(CLEAN), "a") as file:
        if how == "link":
            file["extra"] = h5py.ExternalLink("secret.hdf5", "x")
        elif how == "storage":
            file.create_dataset("extra", (6,), "u1", external=[("secret.bin", 0, 6)])
        else:
            layout = h5py.VirtualLayout((6,), "u1")
            layout[:] = h5py.VirtualSource("secret.hdf5", "x", (6,))
            file.create_virtual_dataset("extra", layout)
    assert "external=true" in cli.refusal("convert", "data.hdf5")
    assert d4conv.load("data.hdf5", external=True).transitions(extras=["extra"])["extra"].tolist() == secret.tolist()


def test_a_soft_link_that_leads_nowhere_holds_nothing():
    wanted = contents(load(flat(4, [3])))
    with h5py.File("data.hdf5", "a") as file:
        file["gone"] = h5py.SoftLink("/nowhere")
    assert contents(d4conv.load("data.hdf5")) == wanted
