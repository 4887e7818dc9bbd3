flows:
  watch:
    parameters:
      field: value
    nodes:
      drift: { from: input, use: cusum, with: { field: "${field}" } }
    outputs: drift
sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  boiler: { from: readings, use: watch, with: { field: value } }
  pump: { from: boiler, use: watch, with: { field: pressure } }
sinks:
  out: { from: pump, file: out.csv }
