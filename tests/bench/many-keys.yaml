# Two nodes with state for each key. A key's first row gives no output, so loading many keys is quick.
sources:
  readings: { file: "-", format: json, fields: { id: text, value: float }, key: id }
nodes:
  drift: { from: readings, use: cusum, with: { field: value, target: 50, tolerance: 1, threshold: 8 } }
  seen: { from: drift, use: count }
  again: { from: seen, use: filter, with: { where: count > 1 } }
sinks:
  out: { from: again, file: "-", format: json }
