# Simulated data. The true effect of a day is in examples/make_data.py: it peaks at 29 degrees.
title: Crop yields and daily temperature (simulated data)
data: {path: data.csv, id: [region, year]}
model:
  formula: log(crop_yield) ~ 1
  absorb: [region, year]
  cluster: region
  label: yield
variables:
  temperature:
    table: {path: weather.parquet, keys: [region, year], weights: cropland, aggregate: sum, reference: 20}
    forms: [panjen, poly(4), rcs(5), bins(10), lspline(c(25)), lspline(c(27)), lspline(c(29)), lspline(c(31))]
    label: daily temperature
    unit: °C
