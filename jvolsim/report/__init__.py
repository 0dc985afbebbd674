"""Self-contained HTML pages: nothing in them uses the network."""

from jvolsim.report.pages import write_comparison, write_evaluation
from jvolsim.report.rollouts import write_rollouts

__all__ = ["write_comparison", "write_evaluation", "write_rollouts"]
