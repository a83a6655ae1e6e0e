"""Processors for coffea's `Runner`, and a tagger to keep in one of your own."""

from flavtag.processor.counting import CountProcessor
from flavtag.processor.models import SharedTagger
from flavtag.processor.tagging import TagProcessor

__all__ = ["CountProcessor", "SharedTagger", "TagProcessor"]
