"""Rankings, joint selection, shapes, cross-validation and the scale of the outcome."""
