name: ${output}
sources:
  readings:
    kafka: { brokers: "${brokers}", topic: "${input}" }
    fields: { id: text, number: int, value: float }
    key: id
sinks:
  out: { from: readings, kafka: { brokers: "${brokers}", topic: "${output}", key: id } }
