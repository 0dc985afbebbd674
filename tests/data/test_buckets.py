"""Data sets and runs in a bucket: an S3 server of moto's, on loopback."""

import shutil
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from moto.server import ThreadedMotoServer
from numpy.testing import assert_array_equal

import jvolsim
from jvolsim.buckets import Claim, place
from jvolsim.data.store import Dataset

TINY = ["--model", "unet_base", "--width", "1", "--levels", "2"]


@pytest.fixture(scope="module", autouse=True)
def bucket():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    with pytest.MonkeyPatch.context() as patch:
        settings = dict(ENDPOINT_URL=endpoint, REGION="us-east-1", ACCESS_KEY_ID="a", SECRET_ACCESS_KEY="b")
        for name, value in (settings | {"EC2_METADATA_DISABLED": "true"}).items():
            patch.setenv(f"AWS_{name}", value)
        patch.setenv("no_proxy", "127.0.0.1")
        urllib.request.urlopen(urllib.request.Request(f"{endpoint}/lab", method="PUT")).close()
        yield
    server.stop()


def test_shards_fill_a_data_set_that_equals_a_local_one(run):
    recipe = ["generate", "clouds", "--count", 5, "--size", 8]
    assert "The others have 3 of 5 left" in run(*recipe, "--out", "s3://lab/sets/clouds/", "--shard", "1/2").out
    assert "Sequence 0 of s3://lab/sets/clouds is missing" in run("evaluate", "shipped", "s3://lab/sets/clouds").err
    assert "seed was 0, not 1" in run(*recipe, "--out", "s3://lab/sets/clouds", "--seed", 1).err
    assert "holds 5 sequences" in run(*recipe, "--out", "s3://lab/sets/clouds", "--shard", "0/2").out
    run(*recipe, "--out", "local")
    remote, local = (Dataset.open(place(name)) for name in ("s3://lab/sets/clouds", "local"))
    assert_array_equal([*map(remote.read, range(5))], [*map(local.read, range(5))])
    assert "5 sequences" in run("inspect", "s3://lab/sets/clouds").out
    assert "not a data set" in run(*recipe, "--out", "s3://lab/sets").err
    assert [path.name for path in Path().iterdir()] == ["local"]


def test_a_run_trains_resumes_and_loads_there(run):
    run("generate", "kolmogorov", "--out", "s3://lab/flow", "--count", 3, "--size", 8, "--frames", 4)
    train = ["train", "surrogate", "s3://lab/flow", *TINY, "--out"]
    for out in ("local", "s3://lab/run"):
        assert run(*train, out, "--steps", 2).status == 0
        if out != "local":  # What a kill during an upload leaves.
            place(f"{out}/checkpoints/4/state/_METADATA").write_bytes(b"{")
        assert "Resuming from step 2" in run(*train, out, "--steps", 4).err
    remote, local = (jvolsim.load_surrogate(out).params["head"]["kernel"] for out in ("s3://lab/run", "local"))
    assert_array_equal(remote, local)
    assert {name[0] for name in place("s3://lab/run/checkpoints").files()} == {"4"}
    assert "Run at step 4" in run("inspect", "s3://lab/run").out
    assert run("rollout", "s3://lab/run/surrogate.npz", "s3://lab/flow", "--steps", 3, "--out", "next.npy").status == 0
    assert np.load("next.npy").shape == (3, 8, 8, 1)

    # A copy of its files is a run like any other.
    shutil.rmtree("local")
    for name in place("s3://lab/run").files():
        Path("local", name).parent.mkdir(parents=True, exist_ok=True)
        Path("local", name).write_bytes((place("s3://lab/run") / name).read_bytes())
    assert "Resuming from step 4" in run(*train, "local", "--steps", 5).err


@pytest.mark.parametrize("folder", ["s3://lab/claims", "claims"])
def test_of_two_writers_the_second_is_refused(run, folder):
    first, second = (Claim(place(folder), "file") for _ in range(2))
    assert [first.write(b"1"), second.write(b"2"), first.write(b"3"), second.write(b"4")] == [True, False] * 2
    assert (place(folder) / "file").read_bytes() == b"3"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["generate", "sha", "--out", "s3://absent/set"], "s3://absent/set cannot be reached"),
        (["generate", "sha", "--out", "az://lab/set"], "only addresses known"),
        (["compare", "s3://lab/a.npy", "s3://lab/b.npy"], "Only data sets, runs and weights"),
        (["demo", "--report", "s3://lab/page.html"], "Only data sets, runs and weights"),
        (["evaluate", "s3://lab/nothing", "s3://lab/nothing"], "no metric weights at s3://lab/nothing"),
    ],
)
def test_what_cannot_work_says_so_and_writes_nothing(run, words, message):
    outcome = run(*words)
    assert (outcome.status, [*Path().iterdir()]) == (2, [])
    assert message in outcome.err
