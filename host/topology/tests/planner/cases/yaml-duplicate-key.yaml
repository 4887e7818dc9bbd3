sources:
  readings: { file: a.csv }
  readings: { file: b.csv }
