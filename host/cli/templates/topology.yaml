plugins: [{{name}}.wasm]

sources:
  readings:
    file: readings.csv
    fields: { id: text, value: float, timestamp: time }
    key: id
    time: timestamp

nodes:
  smooth:
    from: readings
    use: {{name}}
    with: { field: value, count: 3 }

sinks:
  screen: { from: smooth, file: "-" }
