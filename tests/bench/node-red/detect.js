// The body of the function node. One node holds both detectors, since each hop costs a turn of the event loop.
// It avoids `Math`, since every look-up of a global is slow in the node's sandbox.
const reading = msg.payload;
const value = reading.value;
const sensors = context.get("sensors");
let sensor = sensors.get(reading.id);
if (sensor === undefined) {
  sensor = { above: 0, below: 0, count: 0, mean: 0, squares: 0 };
  sensors.set(reading.id, sensor);
}

const above = value - 51 + sensor.above;
const below = value - 49 + sensor.below;
reading.cusum = above > 8 ? 1 : below < -8 ? -1 : 0;
sensor.above = reading.cusum === 0 && above > 0 ? above : 0;
sensor.below = reading.cusum === 0 && below < 0 ? below : 0;

const deviation = value - sensor.mean;
sensor.count += 1;
sensor.mean += deviation / sensor.count;
sensor.squares += deviation * (value - sensor.mean);
const limit = 3 * (sensor.squares / sensor.count) ** 0.5;
reading.shewhart = value > sensor.mean + limit ? 1 : value < sensor.mean - limit ? -1 : 0;
return msg;
