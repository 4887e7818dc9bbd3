# A sliding window for each sensor.
vars: { size: 10m, slide: 20s }
sources:
  readings:
    file: ${input}
    fields: { id: text, value: float, timestamp: { type: time, unit: ms } }
    key: id
    time: timestamp
nodes:
  recent:
    from: readings
    window: { size: "${size}", slide: "${slide}" }
    use: aggregate
    with: { field: value, functions: [count, mean, max] }
sinks:
  out: { from: recent, file: "${output}" }
