"""The steps put in order."""
