"""The taggers of the D0 paper, sections VI and VII."""
