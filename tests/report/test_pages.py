import re
from pathlib import Path

import numpy as np
import pytest
import xarray
from samples import noisy, smooth


def test_the_demo_shows_mse_misleading(run):
    outcome = run("demo")
    assert re.search(r"MSE puts it .* further away\.\nVolSiM puts it .* closer\.", outcome.out)
    assert "jvolsim-demo-2.html" in run("demo").out
    assert not re.search(r"https?:|url\(", Path("jvolsim-demo.html").read_text("utf-8"))


def test_the_slider_moves_every_picture_and_names_stay_text(run, browse):
    field, names = smooth(0), ["<script>document.write('ran')<.nc", "=1+1 $x^$ &amp;.nc", "broken.nc"]
    for name, values in zip(["ref.nc", *names], [field, noisy(field), smooth(1), np.nan * field], strict=True):
        xarray.DataArray(values, dims=["z<b>", "y", "x"], name="u<i>").to_netcdf(name)
    assert run("compare", "ref.nc", *names, "--report", "out/page.html", "--metrics", "all").status == 1
    found = browse("out/page.html")
    assert found["names"] == names
    assert "u<i>" in found["text"]
    assert found["moved"] == [
        {"shown": [0] * 5, "label": "z<b>: slice 0 of 12"},
        {"shown": [11] * 5, "label": "z<b>: slice 11 of 12"},
    ]


def test_a_series_of_masked_planes_slides_over_time(run, browse):
    planes = np.where(smooth(3, (5, 21, 18))[:1] > 1, np.nan, smooth(0, (5, 21, 18)))
    planes[1] = np.nan
    np.save("ref", planes), np.save("other", noisy(planes))
    assert run("compare", "ref.npy", "other.npy", "--time-axis", 0, "--report", "page.html").status == 0
    found = browse("page.html")
    assert found["moved"][1] == {"shown": [3] * 3, "label": "time 4"}
    assert all(phrase in found["text"] for phrase in ("Over time", "are skipped: 1", "left out"))


@pytest.mark.parametrize("candidate", [1.0, np.nan])
def test_a_page_with_nothing_to_show(run, candidate):
    np.save("ref", np.ones((21, 18))), np.save("other", np.full((21, 18), candidate))
    assert run("compare", "ref.npy", "other.npy", "--report", "page.html").err == ""
    assert "other.npy" in Path("page.html").read_text("utf-8")
