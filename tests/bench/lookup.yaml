# The node itself sets the number of tasks, so that it is the same whatever the table's size.
sources:
  readings: { file: "${input}", fields: { id: text, value: float, timestamp: int }, key: id }
nodes:
  limits: { from: readings, use: lookup, with: { file: "${table}", on: id }, parallelism: "${tasks}" }
sinks:
  out: { from: limits, file: "${output}" }
