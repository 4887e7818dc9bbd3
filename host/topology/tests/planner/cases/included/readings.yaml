sources:
  readings: { file: other.csv }
