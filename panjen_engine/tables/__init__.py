"""Reading files, the analysis sample, the split and aggregation."""
