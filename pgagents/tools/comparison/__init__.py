"""Training several settings on several seeds, and summing up the outcome."""

from pgagents.tools.comparison.results import Comparison, Summary
from pgagents.tools.comparison.running import compare
from pgagents.tools.comparison.trial import Run

__all__ = ["Comparison", "Run", "Summary", "compare"]
