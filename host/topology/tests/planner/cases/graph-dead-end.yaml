sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  forgotten: { from: readings, use: pass }
sinks:
  out: { from: readings, file: out.csv }
