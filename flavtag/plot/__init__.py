"""Pictures. The numbers behind each come from `flavtag.tagging`."""

from flavtag.plot.roc_curves import COLORS, plot_roc, roc_figure

__all__ = ["COLORS", "plot_roc", "roc_figure"]
