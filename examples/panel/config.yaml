# US states from 1977 to 1999 (Ayres and Donohue 2003), as Guns in the R package AER.
title: Violent crime in US states
data: {path: data.csv, id: [state, year]}
model:
  formula: log(violent) ~ law
  absorb: [state, year]
  focus: law
  label: violent crime
variables:
  prisoners: {label: incarceration rate}
  income: {label: income per head, unit: dollars}
  density: {label: population density}
  male: {label: share of young men}
# Whole states are held out. Errors are then clustered by state, and scores are within state.
split: {group: state, holdout: 0.4}
selection: {criterion: cv}
