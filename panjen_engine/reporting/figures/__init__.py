"""The figures. None uses pyplot, so jobs in one process can each draw their own."""

from panjen_engine.reporting.figures.checks import calibration, pairs, residual_panels
from panjen_engine.reporting.figures.choices import specification_curve, stability
from panjen_engine.reporting.figures.curves import effect_curves, ranking_curves
from panjen_engine.reporting.figures.outcome import power_grid, predictive_checks
from panjen_engine.reporting.figures.style import save

__all__ = [
    "calibration",
    "effect_curves",
    "pairs",
    "power_grid",
    "predictive_checks",
    "ranking_curves",
    "residual_panels",
    "save",
    "specification_curve",
    "stability",
]
