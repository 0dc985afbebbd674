"""VolSiM's Table 2: without the entropy model, with one scale, and without pooling."""

import dataclasses

from experiments import scores, table1
from experiments.lab import VALIDATION, Lab
from experiments.workplace import launch
from jvolsim.metric import VARIANTS

PAPER = scores.published("""
    identity            75 71 68 73  83 85 87 96  74 87 77 87  94 82
    4 scales at half    74 74 86 77  82 83 93 97  77 88 82 89  95 84
    1 scale at half     73 71 78 75  83 76 91 96  73 87 78 88  94 82
    with pool at half   70 70 76 72  82 79 94 96  76 83 79 88  97 83
    no pool at half     73 70 72 71  83 77 94 95  76 87 78 86  90 82
""") | {"4 scales": table1.PAPER["4 scales"]}
AT_HALF = ("4 scales", "1 scale", "with pool", "no pool")


def main(lab: Lab) -> None:
    """Table 2: further ablations. As in the paper, the large networks are trained and scored at half the resolution."""
    identity = dataclasses.replace(lab.settings, loss=dataclasses.replace(lab.settings.loss, entropy_target=False))
    half = dataclasses.replace(lab, halved=True)
    runs = {"4 scales": (lab, lab.settings), "identity": (lab, identity)}
    runs |= {f"{name} at half": (half, dataclasses.replace(lab.settings, network=VARIANTS[name])) for name in AT_HALF}
    found = {
        name: scores.by_set(place, place.trained(name, settings), (*VALIDATION, *lab.tests))
        for name, (place, settings) in runs.items()
    }
    lab.publish("table2", scores.chart(found, PAPER), scores.table("SRCC (the paper's)", found, PAPER))


if __name__ == "__main__":
    launch(main)
