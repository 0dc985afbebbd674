"""Where the experiments keep their data and results, each made once and then found again."""

import dataclasses
import io
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.figure import Figure

from jvolsim import cli, folders
from jvolsim.cli import console, process
from jvolsim.data.generation import generate
from jvolsim.data.recipe import Recipe
from jvolsim.data.store import Dataset

RECIPES = Path(__file__).parents[1] / "datasets"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Workplace:
    preset: Literal["small", "paper"] = "small"
    """small suits two cores. paper has the paper's sizes, counts and training."""
    data: Path = Path("data")
    """Data sets are made in here."""
    out: Path = Path("results")
    """Tables, figures, runs and scores go in here."""

    @property
    def folder(self) -> Path:
        return self.out / self.preset

    def generated(self, name: str, group: str | None = None) -> Dataset:
        group = group or self.preset
        return generate(Recipe.from_toml(RECIPES / group / f"{name}.toml"), self.data / group / name)

    def remembered(self, name: str, compute: Callable[[], Any]) -> np.ndarray:
        path = self.folder / "measured" / f"{name}.npy"
        if not path.exists():
            np.save(content := io.BytesIO(), compute())
            folders.write_whole(path, content.getvalue())
        return np.load(path)

    def publish(self, name: str, figure: Figure, *tables: Sequence[Sequence[str]]) -> None:
        """Writes NAME.png, and NAME.md with the tables, whose first rows are their headers."""
        text = ""
        for header, *rows in tables:
            console.table(header, rows)
            text += "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows)) + "\n"
        folders.write_whole(self.folder / f"{name}.md", text.encode())
        figure.savefig(self.folder / f"{name}.png", dpi=120)
        console.say(f"Wrote {self.folder / name}.md and .png.")


def figure_text(error: float) -> str:
    return f"{error:#.3g}".rstrip(".") if np.isfinite(error) else "diverged"


def launch(main: Callable[..., None]) -> None:
    process.keep_memory()
    sys.exit(cli.execute(lambda _: main, sys.argv[1:], f"python -m experiments.{Path(sys.argv[0]).stem}"))
