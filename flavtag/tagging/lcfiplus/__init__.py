"""The tagger of the LCFIPlus paper, section 5."""
