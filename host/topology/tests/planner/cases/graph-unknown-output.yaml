sources:
  readings: { file: in.csv, key: id, time: time }
sinks:
  out: { from: readings.reject, file: out.csv }
