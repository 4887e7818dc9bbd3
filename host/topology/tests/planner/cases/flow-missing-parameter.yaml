flows:
  watch:
    parameters:
      field: { description: The field to watch. }
    nodes:
      drift: { from: input, use: cusum, with: { field: "${field}" } }
    outputs: drift
sources:
  readings: { file: in.csv, key: id, time: time }
nodes:
  boiler: { from: readings, use: watch }
sinks:
  out: { from: boiler, file: out.csv }
