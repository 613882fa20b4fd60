"""Whether the depth can be trusted: evidence about a fit, a fitted calibration, and reasons."""
