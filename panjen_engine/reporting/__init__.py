"""Figures, sentences, escaping, exports and Quarto."""
