# LoRaWAN uplinks from The Things Stack, read twice: a row for each uplink, and one for each gateway that heard it.
name: things-stack
vars: { out: out }

sources:
  uplinks:
    file: data/things-stack.jsonl
    fields:
      device: { type: text, from: end_device_ids.device_id }
      received_at: time
      frame: { type: int, from: uplink_message.f_cnt, default: 0 }    # the server leaves out a zero
      temperature: { type: float, from: uplink_message.decoded_payload.temperature }
      soil_moisture: { type: float, from: uplink_message.decoded_payload.soil_moisture }
      raw: { type: bytes, from: uplink_message.frm_payload }
    key: device
    time: received_at

  receptions:
    file: data/things-stack.jsonl
    format: { json: { each: uplink_message.rx_metadata } }
    fields:
      device: { type: text, from: $.end_device_ids.device_id }
      received_at: { type: time, from: $.received_at }
      gateway: { type: text, from: gateway_ids.gateway_id }
      rssi: int
      snr: float
    time: received_at

sinks:
  readings: { from: uplinks, file: "${out}/readings.csv" }
  coverage: { from: receptions, file: "${out}/coverage.csv" }
