sources:
  readings: { file: in.csv, key: id, time: time }
sinks:
  out: { from: raedings, file: out.csv }
