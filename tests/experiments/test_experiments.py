"""Runs each experiment on toy data sets, with one tiny network for all of its variants."""

import dataclasses
import importlib

import numpy as np
import pytest

from experiments import lab as labs
from experiments import scores, workplace
from jvolsim.data.store import Dataset
from jvolsim.metric import VARIANTS, Architecture, scoring

TINY = Architecture(scales=1)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with pytest.MonkeyPatch.context() as patch:
        for path in workplace.RECIPES.glob("*/*.toml"):
            (copy := folder / path.relative_to(workplace.RECIPES)).parent.mkdir(exist_ok=True)
            copy.write_text(f'system = "winds"\ncount = 2\nsize = 8\nseed = {len(path.stem)}')
        patch.setattr(workplace, "RECIPES", folder)
        small = labs.PRESETS["small"]
        settings = dataclasses.replace(small.settings, network=TINY)
        patch.setitem(labs.PRESETS, "small", dataclasses.replace(small, settings=settings, epochs=0.25))
        for name in VARIANTS:
            patch.setitem(VARIANTS, name, TINY)
        yield labs.Lab(data=folder / "data", out=folder / "results")


@pytest.mark.parametrize(
    ("name", "smaller", "row"),
    [
        ("difficulty", {}, "| smo-validation | 2 |"),
        ("table1", {"TRAINED": ["4 scales"], "RANDOM": ["4 scales"]}, "| only turbulence |"),
        ("table2", {"AT_HALF": ["4 scales"]}, "| 4 scales at half |"),
        ("loss_study", {"CASES": [(2, 5, True, False)]}, "| b=2 v=5 RM |"),
        (
            "invariance",
            {"TRAINED": ["4 scales"], "FACTORS": {"small": [1]}, "ANGLES": {"small": np.array([0, 45])}},
            "| shipped |",
        ),
        ("case_study", {"SPANS": {"small": dict.fromkeys("abc", (6, 100))}, "OWN_SIZE": 8}, "| c |"),
        ("shipped_weights", {}, "| relative | blur 0.5 |"),
    ],
)
def test_it_writes_its_table_and_figure(lab, monkeypatch, name, smaller, row):
    module = importlib.import_module(f"experiments.{name}")
    for constant, value in smaller.items():
        monkeypatch.setattr(module, constant, value)
    module.main(lab)
    table = (lab.folder / f"{name}.md").read_text("utf-8")
    assert row in table
    assert "nan" not in table
    assert (lab.folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_scores_are_the_papers_and_are_measured_once(lab):
    sets, calls = [lab.dataset("adv"), lab.dataset("advd")], []

    def counted(frames):
        calls.append(1)
        return scoring.pairwise_mse(frames)

    expected = scoring.rank_correlation(scoring.pairwise_mse(one.read(i)) for one in sets for i in range(2))
    assert [scores.score(lab, counted, sets).value for _ in range(2)] == [expected] * 2
    assert len(calls) == 4


def test_halved_data_keep_their_means(lab):
    whole, half = lab.dataset("adv"), dataclasses.replace(lab, halved=True).dataset("adv")
    assert Dataset.open(half.path).grid == (11, 4, 4, 4)
    np.testing.assert_allclose(half.read(1).mean(), whole.read(1).mean(), atol=0.05 * whole.read(1).std())
