# Zigbee2MQTT payloads from several kinds of device, as one table. What a device does not report is null.
name: zigbee2mqtt

sources:
  devices:
    file: data/zigbee2mqtt.jsonl
    fields:
      last_seen: time     # local with an offset, UTC, or epoch milliseconds: all three read
      temperature: float
      humidity: float
      battery: int
      contact: bool
      switched_on: { type: bool, from: state }    # "ON" and "OFF"
      firmware: { type: text, from: update.state }
    time: last_seen

sinks:
  table: { from: devices, file: "-" }
