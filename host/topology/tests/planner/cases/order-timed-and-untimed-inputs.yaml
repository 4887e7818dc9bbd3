sources:
  readings: { file: in.csv, key: id, time: time }
  spare: { file: spare.csv, key: id }
nodes:
  hourly: { from: [readings, spare], use: mean, window: { size: 1h } }
sinks:
  out: { from: hourly, file: out.csv }
