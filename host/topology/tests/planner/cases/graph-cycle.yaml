sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  a: { from: [readings, b], use: pass }
  b: { from: a, use: pass }
sinks:
  out: { from: b, file: out.csv }
