"""The default method's refinement: a state, the terms of its energy, and a schedule of steps."""
