sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  hourly: { from: readings, use: mean }
sinks:
  out: { from: hourly, file: out.csv }
