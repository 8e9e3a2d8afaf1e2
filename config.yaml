# yaml-language-server: $schema=docs/config.schema.json
title: House prices in Ames, Iowa
data:
  path: data/ames.csv
  id: parcel
  filter: living_area < 4000  # De Cock advises leaving out five very large, unusual sales
model:
  formula: log(price) ~ neighborhood + quality + condition
  focus: living_area
  unit: dollars
variables:
  living_area: {expect: increasing, label: living area, unit: sq ft}
  lot_area: {keep: true, label: lot area, unit: sq ft}
  year_built: {label: year built}
  basement_area: {spike: true, label: basement area, unit: sq ft}
  garage_area: {label: garage area, unit: sq ft}
  bedrooms: {}
split: {holdout: 0.3, seed: 1}
report: {formats: [html, pdf], calibrate_by: sale_year}
