sources:
  readings: { file: "${input}", time: timestamp }
nodes:
  drift:
    from: readings
    use: cusum
    with: { field: value, target: 86, tolerance: "${tolerance}", threshold: "${threshold}" }
  alarms: { from: drift, use: filter, with: { where: cusum <> 0 } }
sinks:
  out: { from: alarms, file: "-", format: json }
