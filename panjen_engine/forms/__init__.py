"""What a form is, the catalogue of forms, and spline bases."""
