"""Plain, picklable descriptions of a problem."""
