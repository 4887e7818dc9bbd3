sources:
  readings: { file: in.csv, key: device }
sinks:
  out: { from: readings, file: out.csv }
