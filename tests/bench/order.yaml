# `detect` with a time, so that the source looks for disorder.
sources:
  readings: { file: "${input}", fields: { id: text, value: float, timestamp: { type: time, unit: ms } }, key: id, time: timestamp, order: "${order}" }
nodes:
  drift: { from: readings, use: cusum, with: { field: value, target: 50, tolerance: 1, threshold: 8 } }
  outliers: { from: drift, use: shewhart, with: { field: value, k: 3 } }
  alarms: { from: outliers, use: filter, with: { where: cusum <> 0 or shewhart <> 0 } }
sinks:
  out: { from: alarms, file: "${output}" }
