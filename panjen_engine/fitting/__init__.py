"""Formulas, families, the solvers and fitted models."""
