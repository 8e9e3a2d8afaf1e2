# The US National Medical Expenditure Survey of 1987 and 1988 (Deb and Trivedi 1997), as NMES1988
# in the R package AER.
title: Visits to the doctor among older Americans
data: {path: data.csv, id: row}
model:
  formula: visits ~ factor(health, ref = "average") + gender + insurance + medicaid
  family: negative_binomial
  focus: insurance
  label: number of visits
variables:
  chronic: {expect: increasing, label: chronic conditions}
  school: {label: schooling, unit: years}
  age: {label: age in decades}
  income: {label: family income}
report: {calibrate_by: region}
