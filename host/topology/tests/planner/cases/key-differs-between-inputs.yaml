sources:
  readings: { file: in.csv, key: id, time: time }
  spare: { file: spare.csv, time: time }
nodes:
  drift: { from: [readings, spare], use: cusum, with: { field: value } }
sinks:
  out: { from: drift, file: out.csv }
