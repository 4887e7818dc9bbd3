sources:
  readings: { simulate: { sensors: 1000, rate: 20000 }, key: id }
nodes:
  drift: { from: readings, use: cusum, with: { field: value, target: 50, tolerance: 1, threshold: 8 } }
  seen: { from: drift, use: count }
sinks:
  out: { from: seen, file: "-", format: json }
