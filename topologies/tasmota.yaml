# Tasmota's SENSOR payloads: nested by sensor, in local time, and with several ways to report a failed reading.
name: tasmota

sources:
  plant_room:
    file: data/tasmota.jsonl
    fields:
      at: { type: time, from: Time, zone: Europe/Athens }
      air: { type: float, from: SI7021.Temperature }
      humidity: { type: float, from: SI7021.Humidity }
      probe: { type: text, from: DS18B20-1.Id }
      tank: { type: float, from: DS18B20-1.Temperature, missing: -127 }    # a loose probe
    time: at

sinks:
  table: { from: plant_room, file: "-" }
