"""The methods that `solve` offers, each from a scene to a fit."""
