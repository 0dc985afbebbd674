"""VolSiM's Table 1: the metric beside other distances, and ablations of its network and its data."""

import dataclasses
from pathlib import Path
from typing import Any

from experiments import scores
from experiments.lab import TRAINING, VALIDATION, Lab
from experiments.workplace import launch
from jvolsim.metric import VARIANTS, classic, image_metrics, load_metric

PAPER = scores.published("""
    MSE                 61 70 51 68  77 76 75 65  76 86 80 79  79 70
    PSNR                61 68 52 68  78 76 75 65  78 86 81 83  79 73
    SSIM                75 68 49 64  81 80 76 88  49 55 62 60  44 61
    VI                  57 69 43 60  69 82 67 87  59 76 68 67  41 62
    LPIPS               63 62 35 56  76 62 87 92  71 83 79 76  87 76
    LSiM                57 55 48 71  79 75 93 97  69 86 79 81  98 81
    4 scales            75 73 66 77  84 88 95 96  77 86 81 88  95 85
    plain CNN           60 71 63 76  81 77 92 93  75 86 78 85  95 82
    random 4 scales     57 66 45 69  76 75 80 78  74 86 80 82  84 74
    random plain CNN    52 66 49 69  77 70 93 96  74 85 79 83  95 81
    no skip             80 70 78 75  86 88 80 95  76 86 78 86  91 82
    3 scales            70 69 70 73  83 82 95 94  76 87 80 88  93 83
    5 scales            78 72 78 78  81 90 94 93  75 85 77 88  93 82
    added Iso           73 72 77 79  84 84 92 97  79 87 80 86  97 84
    only Iso            58 62 32 63  78 65 72 92  82 77 86 79  65 75
""")
TRAINED = ("4 scales", "plain CNN", "no skip", "3 scales", "5 scales")
RANDOM = ("4 scales", "plain CNN")


def main(lab: Lab, *, authors: Path | None = None, lsim: Path | None = None, lpips: tuple[Path, ...] = ()) -> None:
    """Table 1: the SRCC of each distance on each data set.

    Args:
        authors: Add a row for the authors' MS_3scales.pth.
        lsim: Add LSiM, from its authors' LSiM.pth.
        lpips: Add LPIPS, from the files that `jvolsim evaluate` takes.
    """
    rows: dict[str, Any] = {name if name == "pyramid" else name.upper(): one for name, one in classic.MEASURES.items()}
    rows |= {"LPIPS": image_metrics.load_lpips(*lpips)} if lpips else {}
    rows |= {"LSiM": image_metrics.load_lsim(lsim)} if lsim else {}
    rows |= {"authors' 3 scales": load_metric(authors)} if authors else {}
    settings = {name: dataclasses.replace(lab.settings, network=network) for name, network in VARIANTS.items()}
    rows |= {name: lab.trained(name, settings[name]) for name in TRAINED}
    rows |= {f"random {name}": lab.untrained(settings[name]) for name in RANDOM}
    flow = next((name for name in ("iso", "turbulence") if lab.holds(f"{name}-training")), "turbulence")
    for how, usual in (("added", TRAINING), ("only", ())):
        name = f"{how} {scores.title(flow)}"
        rows[name] = lab.trained(name, lab.settings, [*usual, f"{flow}-training"])

    found = {name: scores.by_set(lab, measure, (*VALIDATION, *lab.tests)) for name, measure in rows.items()}
    paper = PAPER | {"authors' 3 scales": PAPER["3 scales"]}
    lab.publish("table1", scores.chart(found, paper), scores.table("SRCC (the paper's)", found, paper))


if __name__ == "__main__":
    launch(main)
