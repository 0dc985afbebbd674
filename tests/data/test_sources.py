"""JHTDB, ScalarFlow and the authors' tree, on stand-ins with their documented layouts."""

import json
import logging
import traceback
import types
import urllib.parse

import numpy as np
import pytest
import requests
from numpy.testing import assert_allclose, assert_array_equal

from jvolsim.data import batching, jhtdb
from jvolsim.data.published import open_collection
from jvolsim.data.store import Dataset

TOKEN = "edu.example.someone-1a2b3c"


def metadata():
    """The least that the client's schema takes."""

    def named(code, **more):
        return {"code": code, "name": code, **more}

    def database(flow):
        frames, *space = ({"lower": "0", "upper": "1", "n": cells, "isPeriodic": False} for cells in flow.extent)
        limits = {f"{axis}lims": side | {"spacing": 1.0} for axis, side in zip("xyz", space, strict=True)}
        limits["tlims"] = frames | {"dt": 1, "isDiscrete": False, "timeIndexShift": {"getcutout": 0, "getdata": 0}}
        offsets = [{"code": "velocity", "coordinate": [0, 0, 0]}]
        velocity = named("velocity", isPersistent=True, offsets=offsets, spatialOperatorMethods=[], temporalMethods=[])
        return named(
            flow.title, storage={"filepath": "", "chunks": [64] * 3}, simulation=limits, physicalVariables=[velocity]
        )

    constants = dict.fromkeys(["maximum_processes", "max_data_points", "max_num_chunks", "decimals"], 1)
    constants |= dict(
        missing_value_placeholder=-999.9, bytes_per_datapoint=4, max_cutout_size=1, max_local_cutout_size=3072
    )
    return {
        **dict.fromkeys(["name", "description", "pickled_metadata_filepath"], ""),
        **{key: [] for key in ("spatial_operators", "spatial_methods", "temporal_methods")},
        "variables": [named("velocity", component_codes=["ux", "uy", "uz"], cardinality=3)],
        "giverny_constants": constants | {"pyJHTDB_testing_token": "public", "turbulence_email_address": ""},
        "datasets": [database(flow) for flow in jhtdb.FLOWS.values()],
    }


@pytest.fixture
def service(monkeypatch):
    """Answers in place of the HTTP library, behind the real client. The velocity is (x + 10000·t, y, z), from 1."""
    state = types.SimpleNamespace(boxes=[], fails=lambda: False)

    def get(url, **_):
        query = {key: value for key, (value,) in urllib.parse.parse_qs(urllib.parse.urlsplit(url).query).items()}
        content = metadata()
        if query:
            logging.getLogger("urllib3.connectionpool").warning("GET %s", url)
            if state.fails():
                raise requests.ConnectionError(f"Max retries exceeded with url: {url}")
            assert query["token"] == TOKEN
            cells = [np.arange(int(query[f"{a}s"]), int(query[f"{a}e"]) + 1, int(query[f"stride{a}"])) for a in "zyx"]
            state.boxes.append([np.ptp(part) + 1 for part in cells])
            z, y, x = np.meshgrid(*cells, indexing="ij")
            values = np.stack([x + 10000 * int(query["ts"]), y, z], axis=-1).tolist()
            content = {
                "coords": {},
                "data_vars": {"velocity_0001": {"dims": ["z", "y", "x", "values"], "data": values}},
            }
        return types.SimpleNamespace(
            text=json.dumps(content), content=json.dumps(content), raise_for_status=lambda: None
        )

    monkeypatch.setattr(requests, "get", get)
    monkeypatch.setattr(jhtdb, "_WAITS", (0, 0))
    monkeypatch.setenv(jhtdb.TOKEN_VARIABLE, TOKEN)
    return state


def test_a_box_is_read_in_tiles_with_its_axes_in_order(service):
    values = jhtdb.velocity(jhtdb.FLOWS["cha"])[6, 1700:2048:7, 509:, 3:140:3]
    x, y, z = np.meshgrid(np.arange(1700, 2048, 7), np.arange(509, 512), np.arange(3, 140, 3), indexing="ij")
    assert_array_equal(values, np.stack([x + 70000, y, z], axis=-1) + 1)
    assert len(service.boxes) == 6
    assert np.max(service.boxes) <= 128


@pytest.mark.parametrize("name", jhtdb.FLOWS)
def test_each_flow_is_cut_at_the_papers_interval(run, service, tmp_path, name):
    assert run("generate", name, "--out", "set", "--count", 2, "--size", 8).status == 0
    steps = Dataset.open(tmp_path / "set").read(1)[:, 0, 0, 0, 0] // 10000
    assert_array_equal(np.diff(steps), {"iso": 180, "cha": 37, "mhd": 95, "tra": 25}[name])


def test_failures_are_retried_then_resumed_and_never_show_the_token(run, service, tmp_path, caplog):
    words, draws = ["generate", "iso", "--out", "set", "--count", 3, "--size", 8], iter([False, True] * 15)
    service.fails = lambda: next(draws, True)
    outcome = run(*words)
    assert outcome.status == 2
    assert "token=***" in outcome.err
    assert Dataset.open(tmp_path / "set").missing() == [1, 2]
    with pytest.raises(OSError, match="does not answer") as raised:
        jhtdb.velocity(jhtdb.FLOWS["iso"])[0, :2, :2, :2]
    stored = (tmp_path / "set/zarr.json").read_text()
    assert TOKEN not in outcome.err + caplog.text + stored + "".join(traceback.format_exception(raised.value))

    service.fails, service.boxes = lambda: False, []
    assert run(*words).status == 0
    assert len(service.boxes) == 22


def test_jhtdb_asks_for_a_token(run, service, monkeypatch):
    monkeypatch.delenv(jhtdb.TOKEN_VARIABLE)
    assert "JHTDB_TOKEN" in run("generate", "mhd", "--out", "set").err


def test_scalar_flow_takes_the_papers_frames_above_the_inflow(run, tmp_path):
    z, y, _ = np.indices((8, 26, 8), np.float32)
    (folder := tmp_path / "captures/sim_000000/reconstruction").mkdir(parents=True)
    for frame in range(150):
        np.savez(folder / f"velocity_{frame:06d}", data=np.stack([0 * z + frame, y, z], axis=-1))
        np.savez(folder / f"velocity_noInflow_{frame:06d}", data=np.zeros((8, 11, 8, 3)))
    words = ["generate", "sf", "--source", "captures", "--out", "set", "--size", 8, "--count"]
    assert "sim_000001" in run(*words, 2).err
    assert run(*words, 1).status == 0
    frames = Dataset.open(tmp_path / "set").read(0)
    assert_allclose(frames[:, 3, 0, 5], [[frame, 18, 5] for frame in range(7, 138, 13)])


def test_the_authors_tree_is_read_where_it_lies(tmp_path):
    rng, sequences = np.random.default_rng(0), []
    for name in ("liquid_noise/sim_000000", "smoke_noise/sim_000000", "smoke_noise/sim_000001"):
        (tmp_path / name / "src").mkdir(parents=True)
        for field, channels in (("density", 1), ("velocity", 3)):
            sequences.append(rng.random((11, 4, 4, 4, channels), np.float32))
            np.savez_compressed(tmp_path / name / f"{field}_000120", sequences[-1])
    (tmp_path / "distance_coefficients.json").write_text("{}")
    assert len(open_collection(tmp_path)) == 6
    smoke = open_collection(tmp_path / "smoke_*")
    np.testing.assert_equal([smoke.read(index) for index in range(len(smoke))], sequences[2:])
    assert [index for _, index in batching.hold_out([smoke], 0.1)[1]] == [2, 3]
    np.savez(tmp_path / "smoke_noise/sim_000001/velocity_000120", np.zeros((4, 4, 4, 3)))
    with pytest.raises(ValueError, match=r"velocity_000120\.npz must hold"):
        smoke.read(3)
