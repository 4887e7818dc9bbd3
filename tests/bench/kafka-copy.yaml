# Unlike the bare loop, it parses each message and writes it anew.
sources:
  readings:
    kafka: { brokers: "${brokers}", topic: in, until: end }
    fields: { id: text, number: int, value: float }
    key: id
sinks:
  out: { from: readings, kafka: { brokers: "${brokers}", topic: "${output}", key: id } }
