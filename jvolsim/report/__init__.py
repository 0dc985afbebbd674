"""Self-contained HTML pages: nothing in them uses the network."""

from jvolsim.report.pages import write_comparison, write_evaluation

__all__ = ["write_comparison", "write_evaluation"]
