name: ${output}
sources:
  readings:
    kafka: { brokers: "${brokers}", topic: "${input}" }
    fields: { id: text, number: int, value: float }
    key: id
nodes:
  seen: { from: readings, use: count }
sinks:
  out: { from: seen, kafka: { brokers: "${brokers}", topic: "${output}", key: id } }
