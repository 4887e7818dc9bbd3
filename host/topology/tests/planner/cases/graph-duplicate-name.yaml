sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  out: { from: readings, use: pass }
sinks:
  out: { from: out, file: out.csv }
