sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  drift: { from: readings, use: cusum, with: { field: valeu } }
sinks:
  out: { from: drift, file: out.csv }
