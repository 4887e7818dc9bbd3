sources:
  readings:
    mqtt: { url: "mqtt://127.0.0.1:${port}", topic: "devices/#", qos: 1 }
    fields: { id: text, number: int, value: float }
    key: id
sinks:
  out: { from: readings, file: "-", format: json }
