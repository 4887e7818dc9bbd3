sources:
  readings: { file: in.csv }
nodes:
  drift: { from: readings, use: cusum, with: { field: value }, parallelism: 4 }
sinks:
  out: { from: drift, file: out.csv }
