sources:
  readings: { mqtt: { url: "mqtt://127.0.0.1:${port}", topic: out }, fields: { number: int } }
nodes:
  kept: { from: readings, use: filter, with: { where: number >= -1 } }
sinks:
  back: { from: kept, mqtt: { url: "mqtt://127.0.0.1:${port}", topic: back } }
