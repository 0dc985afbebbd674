import html
import importlib.util
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import hypothesis
import jax
import pytest

import jvolsim
from jvolsim import cli

jax.config.update("jax_num_cpu_devices", 2)

# Most of the suite's time is compilation. So LLVM optimises less, and the workers and their commands share a cache.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=1 " + os.environ.get("XLA_FLAGS", "")
CACHE = Path(__file__).parents[1] / ".pytest_cache/compiled"
os.environ["XDG_CACHE_HOME"] = str(CACHE)
jax.config.update("jax_compilation_cache_dir", str(CACHE / "tests"))

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("seeded")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        capsys.readouterr()
        return Outcome(cli.main([str(word) for word in words]), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def real_files(shared):
    return shared / "real-files"


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the outside reference values and sample files in ../shared")
    return folder


@pytest.fixture(scope="session")
def expected(shared):
    """Values computed with the VolSiM authors' code."""
    return json.loads((shared / "reference/expected.json").read_text())


@pytest.fixture(scope="session")
def cases(shared):
    """The inputs behind `expected`."""
    spec = importlib.util.spec_from_file_location("cases", shared / "reference/cases.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def authors(shared):
    return jvolsim.load_metric(shared / "reference/MS_3scales.pth")


@pytest.fixture(scope="session")
def metric():
    return jvolsim.load_metric()


PROBE = """<script>
addEventListener("load", () => {
  const shown = () => [...document.querySelectorAll(".stack")].map(s => [...s.children].findIndex(i => i.offsetHeight));
  const slider = document.getElementById("slider"), moved = [];
  for (const value of [0, slider.max]) {
    slider.value = value;
    slider.dispatchEvent(new Event("input"));
    moved.push({ shown: shown(), label: document.getElementById("place").textContent });
  }
  document.body.dataset.found = JSON.stringify({
    moved,
    names: [...document.querySelectorAll("#ranking td:nth-child(2)")].map(cell => cell.textContent),
    text: document.body.innerText,
    broken: [...document.images].filter(image => !image.naturalWidth).length,
    fetched: performance.getEntriesByType("resource").length,
    overflows: document.documentElement.scrollWidth > innerWidth,
  });
});
</script>"""


@pytest.fixture
def browse(tmp_path):
    """Opens a page in Chromium, moves its slider to both ends, and tells what it saw."""
    browser = shutil.which("chromium") or pytest.skip("needs Chromium")
    quiet = ["quic", "gpu", "background-networking", "component-update", "sync"]
    flags = [
        "--headless",
        "--no-first-run",
        f"--user-data-dir={tmp_path / 'profile'}",
        *(f"--disable-{name}" for name in quiet),
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)

    def browse(page):
        probed = tmp_path / "probed.html"
        probed.write_text(Path(page).read_text("utf-8") + PROBE, "utf-8")
        dom = subprocess.run(
            [browser, *flags, "--dump-dom", probed.as_uri()], capture_output=True, text=True, timeout=120
        ).stdout
        found = json.loads(html.unescape(re.search(r'data-found="([^"]*)"', dom)[1]))
        assert (found["broken"], found["fetched"], found["overflows"]) == (0, 0, False)
        return found

    return browse
