# A live stream, in which a window closes when its key has been silent for two seconds.
sources:
  readings:
    file: "-"
    follow: true
    format: json
    fields: { id: text, timestamp: { type: time, unit: ms } }
    key: id
    time: timestamp
nodes:
  rows: { from: readings, window: { size: 1s }, use: aggregate, with: { functions: [count] } }
sinks:
  out: { from: rows, file: "-", format: csv }
