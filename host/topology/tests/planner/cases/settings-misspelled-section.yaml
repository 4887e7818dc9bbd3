source:
  readings: { file: in.csv }
sinks:
  out: { from: readings, file: out.csv }
