"""The steps put in order."""

from flavtag.chains.d0 import D0
from flavtag.chains.lcfiplus import LCFIPlus
from flavtag.chains.reconstruction import reconstruct

__all__ = ["D0", "LCFIPlus", "reconstruct"]
