"""Pictures. The numbers behind each come from `flavtag.tagging`."""

from flavtag.plot.roc_curves import plot_roc, roc_figure
from flavtag.plot.style import COLORS

__all__ = ["COLORS", "plot_roc", "roc_figure"]
