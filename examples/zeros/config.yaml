# The RAND Health Insurance Experiment (Deb and Trivedi 2002), as MedExp in the R package Ecdat.
title: Medical spending, with many who spend nothing
data: {path: data.csv, id: row}
model:
  formula: med ~ lc + idp + physlim + health + sex + black
  two_part: true
  label: medical spending
  unit: dollars
variables:
  age: {unit: years}
  ndisease: {expect: increasing, label: disease index}
  educdec: {label: schooling of the household head, unit: years}
