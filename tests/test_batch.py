import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

import d4conv
from d4conv import catalog, download
from d4conv.outputs import publish
from tests.tables import demo, flat, save


def statuses(result):
    return {Path(found["source"]).name: found["status"] for found in json.loads(result.out)["results"]}


@pytest.fixture
def folder():
    Path("in").mkdir()
    save(flat(5), "in/a.hdf5")
    save(flat(7), "in/b.npz")
    Path("in/bad.hdf5").write_text("<html>")
    Path("in/notes.txt").write_text("not a dataset")
    return "in"


def test_one_bad_source_does_not_stop_the_rest(cli, folder):
    result = cli("convert", folder, "-o", "out", "--jobs", 2)
    assert (result.code, result.out.splitlines()[-1]) == (1, "2 converted, 0 skipped, 1 failed.")
    assert "in/bad.hdf5: it is a web page" in result.err
    assert [len(d4conv.load(path)) for path in sorted(Path("out").iterdir())] == [4, 6]


def test_a_second_run_redoes_only_what_changed(cli, folder):
    arguments = ("convert", "in/a.hdf5", "in/b.npz", "-o", "out", "--json")
    cli(*arguments)
    assert statuses(cli(*arguments)) == {"a.hdf5": "skipped", "b.npz": "skipped"}
    save(flat(6), "in/a.hdf5")
    assert statuses(cli(*arguments)) == {"a.hdf5": "failed", "b.npz": "skipped"}
    assert statuses(cli(*arguments, "--overwrite")) == {"a.hdf5": "converted", "b.npz": "skipped"}
    assert set(statuses(cli(*arguments, "--overwrite", "--set", "split=2")).values()) == {"converted"}


def test_a_pattern_of_ids(cli):
    download.cache_folder().mkdir()
    ids = ["antmaze-large-diverse-v2", "antmaze-large-play-v2"]
    for name in ids:
        save(demo("antmaze"), download.cache_folder() / catalog.entries()[name].file_name)
    cli.json("convert", "antmaze-large-*-v2", "-o", "out", "--to", "d4rl")
    assert sorted(path.stem for path in Path("out").iterdir()) == ids


def test_two_sources_never_share_an_output(cli):
    result = cli("convert", save(flat(3), "a.hdf5"), save(flat(4), "a.npz"), "-o", "out", "--overwrite", "--json")
    assert set(statuses(result).values()) == {"failed"}


@pytest.fixture
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_survives_a_killed_worker(cli, folder, cluster):
    with Client(cluster) as client:
        workers, holding = client.run(os.getpid), threading.Event()

        def kill_the_worker_that_waits():
            with publish.turn_at(Path("out/a")):  # The job for this output cannot finish before the kill.
                holding.set()
                while not (Path("out/b").exists() and sum(map(len, client.processing().values())) == 1):
                    time.sleep(0.05)
                [busy] = (address for address, tasks in client.processing().items() if tasks)
                os.kill(workers[busy], signal.SIGKILL)

        killer = threading.Thread(target=kill_the_worker_that_waits, daemon=True)
        killer.start()
        holding.wait()
        result = cli(
            "convert", "in/a.hdf5", "in/b.npz", "-o", "out", "--scheduler", cluster.scheduler_address, "--json"
        )
        killer.join()
        assert set(client.run(os.getpid).values()) != set(workers.values())
    assert statuses(result) == {"a.hdf5": "converted", "b.npz": "converted"}
    assert [len(d4conv.load(path)) for path in sorted(Path("out").iterdir())] == [4, 6]
    assert statuses(cli("convert", folder, "-o", "out", "--scheduler", cluster.scheduler_address, "--json")) == {
        "a.hdf5": "skipped",
        "b.npz": "skipped",
        "bad.hdf5": "failed",
    }


@pytest.mark.parametrize("arguments", [["."], ["*.hdf5", "--to", "d4rl"], [".", "-o", "."], ["a.hdf5", "./a.hdf5"]])
def test_a_second_run_does_not_take_the_first_ones_outputs_for_sources(cli, arguments):
    save(flat(5), "a.hdf5")
    assert [statuses(cli("convert", *arguments, "--json")) for _ in range(2)] == [
        {"a.hdf5": "converted"},
        {"a.hdf5": "skipped"},
    ]


@pytest.mark.parametrize("source", ["runs", "**/buffer.hdf5", "runs/seed[12]/buffer.hdf5"])
def test_namesakes_in_different_folders(cli, source):
    for seed in (1, 2):
        Path(f"runs/seed{seed}").mkdir(parents=True)
        save(flat(3 + seed), f"runs/seed{seed}/buffer.hdf5")
    cli.json("convert", source, "-o", "out")
    assert {path.name: len(d4conv.load(path)) for path in Path("out").iterdir()} == {
        "seed1-buffer": 3,
        "seed2-buffer": 4,
    }


def test_workers_end_with_a_parent_that_is_killed(folder):
    with publish.turn_at(Path("out/a")):  # So that a worker is still waiting.
        command = [sys.executable, "-m", "d4conv", "convert", "in/a.hdf5", "in/b.npz", "-o", "out", "-j", "2"]
        run = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        while not Path("out/b").exists():
            time.sleep(0.05)
        run.kill()
        assert run.communicate(timeout=60)[0] == b""  # The pipe closes only when no worker holds it.
