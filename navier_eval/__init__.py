"""Score stored predictions of weather and PDE/CFD models against the truth."""

__version__ = "0.1.0"
