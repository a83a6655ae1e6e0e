"""LCIO's .slcio files: their records, the objects in those, and the events that these make."""
