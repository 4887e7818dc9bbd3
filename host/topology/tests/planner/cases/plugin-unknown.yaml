sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  drift: { from: readings, use: cusun }
  later: { from: drift, use: pass@2 }
sinks:
  out: { from: later, file: out.csv }
