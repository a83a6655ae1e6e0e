"""The steps put in order."""

from flavtag.chains.lcfiplus import LCFIPlus
from flavtag.chains.reconstruction import reconstruct

__all__ = ["LCFIPlus", "reconstruct"]
