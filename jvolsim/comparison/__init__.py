"""Ranks candidates against a reference: whole files and time series, beside the classic measures."""

from jvolsim.comparison.ranking import Ranking, Result, compare, rank
from jvolsim.comparison.series import Options, Series, arrange

__all__ = ["Options", "Ranking", "Result", "Series", "arrange", "compare", "rank"]
