"""VolSiM's Fig. 6 and 9: a large batch b against long slices v, with and without RM and AG."""

import dataclasses

import numpy as np
from matplotlib.figure import Figure

from experiments import scores
from experiments.lab import VALIDATION, Lab
from experiments.workplace import launch
from jvolsim.metric import CorrelationLoss
from jvolsim.training.run import Run

# b·v is the same in all. With one slice, RM and AG change nothing.
CASES = [(1, 55, True, True)] + [(b, 55 // b, rm, ag) for b in (5, 11) for rm in (True, False) for ag in (True, False)]


def main(lab: Lab) -> None:
    """The loss study. Every run sees the same sequences in the same order."""
    place = dataclasses.replace(lab, halved=lab.preset == "small")
    figure = Figure((12, 4), layout="constrained")
    results, curves = figure.subplots(1, 2, width_ratios=(1, 2))
    found, losses = {}, {}
    for batch, size, running_mean, aggregate in CASES:
        name = f"b={batch} v={size}" + (" RM" * running_mean + " AG" * aggregate) * (batch > 1)
        loss = CorrelationLoss(slice_size=size, running_mean=running_mean, aggregate=aggregate, low_memory=False)
        metric = place.trained(name, dataclasses.replace(lab.settings, batch=batch, loss=loss))
        found[name] = scores.score(place, metric, [place.dataset(one) for one in (*VALIDATION, *lab.tests)])
        records = [record for record in Run.open(place.run(name)).records() if "loss" in record]
        losses[name] = [record["loss"] for record in records]
        (line,) = curves.plot([batch * record["step"] for record in records], losses[name], label=name)
        results.errorbar(found[name].value, name, xerr=found[name].margin, fmt="o", color=line.get_color())
    results.set(xlabel="SRCC, validation and test sets pooled")
    curves.set(xlabel="sequences seen", ylabel="loss, mean of ten steps")
    curves.legend(fontsize="small", ncols=2)

    first = next(iter(found.values()))
    rows = [[name, f"{one:.3f}", f"{one - first:+.3f}", f"{np.mean(losses[name]):.3f}"] for name, one in found.items()]
    lab.publish("loss_study", figure, [["loss", "SRCC", "against the first", "mean training loss"], *rows])


if __name__ == "__main__":
    launch(main)
