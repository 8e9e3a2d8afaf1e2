# Prices of 53,940 diamonds, from the R package ggplot2.
title: Diamond prices by weight
data: {path: data.csv, id: row}
model:
  formula: price ~ cut + color + clarity + table
  terms: {lower: cut + color + clarity, upper: cut + color + clarity + table + I(table^2)}
  unit: dollars
variables:
  # A cubic fits well, but says that the largest stones lose value as they grow.
  carat:
    forms: [panjen, poly(3), rcs(4), lspline(2)]
    expect: increasing
    over: [0.5, 6]
    label: weight
    unit: carats
  depth: {unit: percent}
report:
  effects: [{variable: carat, by: cut, over: [0.5, 3]}]
