"""Runs the examples of the README and the manual."""

import inspect
import pkgutil
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import xarray
from samples import GRID, noisy, smooth

import jvolsim
from jvolsim.data.recipe import Recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Later flags win, so these shrink the long examples.
SMALLER = {
    "generate kolmogorov": "--count 3 --size 8 --frames 4",
    "generate": "--count 3 --size 8",
    "train metric": "--steps 2 --scales 1",
    "train surrogate": "--steps 2 --model unet_base --width 1 --levels 2 --loss l2",
}


def examples(page):
    blocks = re.findall(r"^```(python|sh|toml)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [
        (language, code) for language, code in blocks if language != "sh" or re.search("^jvolsim ", code, re.MULTILINE)
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, run):
    for name, amount in (("reference", 0), ("coarse", 0.3), ("fine", 0.01)):
        fields = {field: (list("zyx"), noisy(smooth(seed), amount)) for seed, field in enumerate("uvw")}
        xarray.Dataset(fields).to_netcdf(f"{name}.nc")
    np.save("channels_first", np.moveaxis(smooth(0, (*GRID, 3)), -1, 0))
    xarray.Dataset({"u": (["time", *"zyx"], smooth(0, (12, 8, 8, 8)))}).to_netcdf("long_run.nc")
    np.save("steps", np.stack([smooth(0), smooth(1)]))
    variables = {}
    for language, code in examples(page):
        if language == "python":
            exec(code, variables)
        elif language == "toml":
            Path("recipe.toml").write_text(code)
            assert Recipe.from_toml(Path("recipe.toml")).deltas
        else:
            for words in (shlex.split(line, comments=True) for line in re.findall("^jvolsim (.*)", code, re.MULTILINE)):
                outcome = run(*words, *SMALLER.get(" ".join(words[:2]), SMALLER.get(words[0], "")).split())
                assert outcome.status == 0, outcome.err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / target).exists()
        if anchor:
            headings = re.findall("^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_reference_has_every_name_with_its_signature():
    entries = dict(
        re.findall(r"^\| `([\w.]+)(\(.*?\))` \|", (ROOT / "docs/reference.md").read_text("utf-8"), re.MULTILINE)
    )
    assert {name.split(".")[1] for name in entries} >= set(jvolsim.__all__)
    for name, documented in entries.items():
        parameters = inspect.signature(pkgutil.resolve_name(name)).parameters.values()
        bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
        assert str(inspect.Signature(bare)) == documented
