sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  few: { from: readings, use: sample }
  hourly: { from: few, use: mean, window: { size: 1h } }
sinks:
  out: { from: hourly, file: out.csv }
