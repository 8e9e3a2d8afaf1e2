"""Holdout scores, inference, diagnostics and effects."""
