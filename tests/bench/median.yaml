# An exact median for every second.
sources:
  readings:
    file: ${input}
    fields: { id: text, value: float, timestamp: { type: time, unit: ms } }
    key: id
    time: timestamp
nodes:
  recent:
    from: readings
    window: { size: "${size}", slide: 1s }
    use: aggregate
    with: { field: value, functions: [median] }
sinks:
  out: { from: recent, file: "${output}" }
