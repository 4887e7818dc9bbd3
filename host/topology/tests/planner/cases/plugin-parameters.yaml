sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  a: { from: readings, use: cusum }
  b: { from: readings, use: cusum, with: { field: value, limt: 3 } }
  c: { from: readings, use: cusum, with: { field: value, limit: "0,5" } }
sinks:
  out: { from: [a, b, c], file: out.csv }
