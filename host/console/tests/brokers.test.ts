import { execFileSync, spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { expect, onTestFinished, test } from "vitest";

import { ROOT, allow, box, button, deploy, draft, drag, setting, startConsole } from "./harness";

const { server, signIn } = startConsole();

async function startService(name: string, ...commands: string[]): Promise<string> {
  const script = join(ROOT, "tests/services/services.py");
  const service = spawn("python3", ["-B", script, "start", name], { stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void service.stdin.end());
  const answers = createInterface(service.stdout)[Symbol.asyncIterator]();
  const { port } = JSON.parse((await answers.next()).value);
  for (const command of commands) {
    service.stdin.write(`${command}\n`);
    expect((await answers.next()).value).toBe("ok");
  }
  return `127.0.0.1:${port}`;
}

test("an MQTT source is set up by its form, takes its fields from a test, and is charted", async () => {
  const [broker, page] = [await startService("mosquitto"), await signIn()];
  const device = spawn("mosquitto_pub", [
    "-L",
    `mqtt://${broker}/boiler`,
    "-m",
    '{"value": 4.5}',
    "--repeat",
    "10000",
    "--repeat-delay",
    "0.1",
  ]);
  onTestFinished(() => void device.kill());
  await allow(page, broker);

  await page.goto(`${server.url}/#/new`);
  await drag(page, "Sources", "mqtt", 130, 200);
  await setting(page, "topic").fill("boiler");
  await setting(page, "url").fill(`mqtt://${broker}`);
  await page.getByRole("button", { name: /^Test/ }).click();
  await button(page, "Use these fields").click();
  await page.getByRole("region", { name: "Destinations" }).getByRole("button", { name: "screen" }).click();
  await deploy(page);
  await page.getByRole("img", { name: /^value of readings/ }).waitFor();
});

test("neither a preview nor a pause costs a Kafka message", async () => {
  const [broker, page] = [await startService("kafka", "topic numbers 2"), await signIn()];
  const send = (input: string) => execFileSync("kcat", ["-P", "-b", broker, "-t", "numbers"], { input });
  send('{"n": 1}\n{"n": 2}\n');
  await allow(page, broker);
  await draft(
    page,
    "numbers",
    `
sources: { rows: { kafka: { brokers: "${broker}", topic: numbers, start: earliest }, fields: { n: int } } }
sinks: { kept: { from: rows, file: kept.csv } }
`,
  );
  // A preview lasts a few seconds, which a broker that has just started may need for itself.
  await expect
    .poll(async () => {
      await button(page, "Preview").click();
      return box(page, "rows").textContent();
    })
    .toContain("2 rows");
  await button(page, "Preview").click({ trial: true });
  await deploy(page);
  await box(page, "kept").getByText("2 rows").waitFor();

  await button(page, "Pause").click();
  await button(page, "Resume").waitFor();
  send('{"n": 3}\n');
  await button(page, "Resume").click();
  const kept = () =>
    readFileSync(join(server.workspaceOf("admin"), "kept.csv"), "utf8")
      .trim()
      .split("\n");
  await expect.poll(() => kept().sort()).toEqual(["1", "2", "3", "n"]);
});
