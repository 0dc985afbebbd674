import io
import json
import pickle
import zipfile
from pathlib import Path

import hypothesis
import hypothesis.strategies as st
import jax
import numpy as np
import pytest
from samples import noisy, smooth

import jvolsim
from jvolsim.metric import VARIANTS, Weights, storage, torch_file


def assert_same(first, second):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    jax.tree.map(np.testing.assert_array_equal, first, second)


def test_weights_come_back_whole(authors, tmp_path):
    (tmp_path / "weights.npz").write_bytes(storage.serialise(authors.weights))
    assert_same(jvolsim.load_metric(tmp_path), authors)


def test_a_later_format_is_refused(metric, tmp_path):
    arrays = dict(np.load(io.BytesIO(storage.serialise(metric.weights))))
    np.savez(
        tmp_path / "later.npz", **arrays | {"header": json.dumps(json.loads(str(arrays["header"])) | {"version": 2})}
    )
    with pytest.raises(ValueError, match="version 2"):
        jvolsim.load_metric(tmp_path / "later.npz")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize("name", ["plain.pth", "zipped.pth", "pickle.npz"])
def test_a_pickle_is_never_run(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(pickle.dumps(Trap(), protocol=2))
    if name == "zipped.pth":
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("model/data.pkl", pickle.dumps(Trap(), protocol=2))
    with pytest.raises(ValueError, match="cannot be read as metric weights"):
        jvolsim.load_metric(name)
    assert not Path("sprung").exists()


@hypothesis.given(place=st.integers(0, 12_000), byte=st.integers(0, 255), cut=st.booleans())
def test_a_damaged_pth_loads_or_is_refused(shared, tmp_path_factory, place, byte, cut):
    content = bytearray((shared / "reference/MS_3scales.pth").read_bytes())
    content[place] = byte
    path = tmp_path_factory.getbasetemp() / "damaged.pth"
    path.write_bytes(content[: 300 * place] if cut else content)
    try:
        loaded = jvolsim.load_metric(path)
    except ValueError as error:
        assert "damaged.pth cannot be read" in str(error)
    else:
        assert not cut
        assert loaded.weights.parameter_count == 90_868


@pytest.mark.parametrize(("place", "byte"), [(6, 200), (8, 1), (10, 99)], ids=["version", "encrypted", "compression"])
def test_an_archive_that_cannot_be_opened_is_refused(tmp_path, place, byte):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", b"N.")
    content = bytearray(file.getvalue())
    content[content.index(b"PK\1\2") + place] = byte
    (tmp_path / "model.pth").write_bytes(content)
    with pytest.raises(ValueError, match="cannot be read as metric weights"):
        jvolsim.load_metric(tmp_path / "model.pth")


def test_a_small_file_cannot_ask_for_much_work(tmp_path, monkeypatch):
    def read(program, values=b""):
        with zipfile.ZipFile(tmp_path / "model.pth", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("model/data.pkl", program), archive.writestr("model/data/0", values)
        return torch_file.read(tmp_path / "model.pth")

    with pytest.raises(ValueError, match="instructions"):
        read(b"N" * 10**6 + b".")
    copies = read(b"(ccollections\nOrderedDict\nq\0}K\1K\2s\x85q\1" + b"h\0h\1R" * 50 + b"t.")
    assert sum(len(copy) for copy in copies[2:]) == 1
    monkeypatch.setattr(torch_file, "MAX_BYTES", 4000)
    tensor = b"ctorch._utils\n_rebuild_tensor_v2\n(X\1\0\0\0000K\0K\xfa\x85K\1\x85tR"
    assert read(tensor * 4 + b".", bytes(1000)).numpy().shape == (250,)
    with pytest.raises(ValueError, match="its tensors are over"):
        read(tensor * 5 + b".", bytes(1000))


@pytest.mark.parametrize("part", ["kernel", "variance"])
def test_weights_that_could_not_run_are_refused(metric, tmp_path, part):
    arrays, name = dict(np.load(io.BytesIO(storage.serialise(metric.weights)))), f"block1/conv0/{part}"
    np.savez(tmp_path / "odd.npz", **arrays | {name: arrays[name][..., 1:, :] if part == "kernel" else -arrays[name]})
    with pytest.raises(ValueError, match="block1/conv0"):
        jvolsim.load_metric(tmp_path / "odd.npz")


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_knows_its_kernels(variant):
    network = jax.eval_shape(lambda: Weights.initial(jax.random.key(0), VARIANTS[variant])).network
    assert VARIANTS[variant].kernels == {(b, c): network[b][c]["kernel"].shape for b, c in VARIANTS[variant].layers}


def test_a_tensor_cannot_reach_outside_its_storage():
    storages = {"0": np.arange(6, dtype="<f4")}
    np.testing.assert_array_equal(torch_file.Tensor(storages, "0", 1, [2, 2], [1, 3]).numpy(), [[1, 4], [2, 5]])
    for offset, shape, strides in [(1, [2, 3], [3, 1]), (0, [2], [-1]), (0, [10**6, 10**6], [0, 0])]:
        with pytest.raises((ValueError, TypeError)):
            torch_file.Tensor(storages, "0", offset, shape, strides).numpy()


@pytest.mark.parametrize(("variant", "base"), [("plain CNN", "alex_5_1"), ("no skip", "multiScale_16_1")])
def test_other_networks_load_from_todays_pytorch(tmp_path, variant, base):
    torch = pytest.importorskip("torch", reason="needs the bench extra")
    weights, state = Weights.initial(jax.random.key(0), VARIANTS[variant]), {}
    for i, (block, name) in enumerate(weights.architecture.layers):
        layer, index = weights.network[block][name], int(base.startswith("alex") and i in (1, 2))
        state[f"basenet.slice{i}.{index}.weight"] = torch.tensor(np.array(layer["kernel"])).permute(4, 3, 0, 1, 2)
        state[f"basenet.slice{i}.{index}.bias"] = torch.tensor(np.array(layer["bias"]))
        state[f"avg{i}.1.weight"] = torch.tensor(np.array(weights.channels[i])).view(1, -1, 1, 1, 1)
    count = len(weights.channels)
    content = {"stateDict": state, "normM2": [torch.full((1, 1, 1), 8.0)] * count, "normCount": [9] * count}
    torch.save(content | {"hyperparams": {"mBase": base}}, tmp_path / "model.pth")
    assert_same(jvolsim.load_metric(tmp_path / "model.pth").weights, weights)


def test_no_layer_of_the_shipped_weights_is_silent(metric):
    layers = metric.weights.features(noisy(smooth(0, (32, 32, 32, 3), length=4)) / 4)
    assert len(layers) == 16
    assert all(np.mean(layer > 0) > 0.02 for layer in layers)
