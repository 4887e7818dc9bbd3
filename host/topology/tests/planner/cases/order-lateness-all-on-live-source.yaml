sources:
  readings: { mqtt: { topic: t }, key: id, time: time }
nodes:
  drift: { from: readings, use: cusum, with: { field: value }, lateness: all }
sinks:
  out: { from: drift, file: out.csv }
