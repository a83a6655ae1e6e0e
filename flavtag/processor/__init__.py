"""Running flavtag under coffea."""

from flavtag.processor.models import SharedTagger
from flavtag.processor.tagging import TagProcessor

__all__ = ["SharedTagger", "TagProcessor"]
