"""Units of work run, their moments merge, and the moments become rows."""
