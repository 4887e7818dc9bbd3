sources:
  readings: { mqtt: { topci: t } }
sinks:
  out: { from: readings, file: out.csv }
