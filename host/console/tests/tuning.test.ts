import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import type { Page } from "playwright-core";
import { expect, test } from "vitest";

import { countSettings, countValues } from "../src/tune/grid";
import { valuesAround } from "../src/tune/suggestions";
import {
  ROOT,
  WATCHING,
  ask,
  box,
  button,
  deploy,
  draft,
  startConsole,
  textFile,
  upload,
  yamlView,
} from "./harness";

const { server, signIn } = startConsole();

const PUMPS = `# Finds worn pumps.
vars: { noise: 0.1 } # as measured
sources:
  readings: { file: pumps.csv, key: pump, time: time }
nodes:
  drift:
    from: readings
    use: cusum
    with:
      field: vibration
      target: 2
      tolerance: \${noise}
      threshold: 0.5 # a guess
  alarms: { from: drift, use: filter, with: { where: cusum > 0 } }
sinks:
  screen: { from: alarms, file: "-" }
`;

const minute = (count: number) => new Date(Date.UTC(2026, 2, 2, 0, count)).toISOString();
const INCIDENT = [minute(100), minute(119)];

/** One lasting shift, and two spikes that a low threshold takes for more. */
function readings(): string {
  const level = (at: number) => (at >= 100 && at < 120 ? 3 : at === 30 || at === 170 ? 3.5 : 2);
  const rows = Array.from({ length: 200 }, (_, at) => `${minute(at)},<b>north</b>,${level(at).toFixed(1)}\n`);
  return `time,pump,vibration\n${rows.join("")}`;
}

async function tune(yaml: string, node = "drift") {
  const page = await signIn();
  writeFileSync(join(server.workspaceOf("admin"), "pumps.csv"), readings());
  await draft(page, "pumps", yaml);
  await page.locator(".verdict[aria-busy=false]").waitFor();
  await box(page, node).click();
  await button(page, "Tune").click();
  return page;
}

const dialog = (page: Page) => page.getByRole("dialog");
const values = (page: Page, name: string) => page.getByLabel(`Values of ${name}`, { exact: true });
const choice = (page: Page, name: string) => dialog(page).getByRole("combobox", { name });
const cells = (page: Page, row: number) => dialog(page).getByRole("row").nth(row).locator("th, td");

async function photograph(page: Page, name: string) {
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(ROOT, "target/screenshots", `${name}-${colorScheme}.png`) });
  }
}

test("the winner against labels is applied, keeps comments, and is undone at once", async () => {
  const page = await tune(PUMPS);
  expect(await values(page, "threshold").inputValue()).toBe("0.25, 0.375, 0.5, 0.75, 1");
  await values(page, "threshold").fill("1..3");
  await values(page, "tolerance").fill("0.2, 5");
  await page.getByText("That makes 6 settings.").waitFor();
  await choice(page, "Stream").selectOption("alarms");
  const labels = `start,end\n${INCIDENT}\n${minute(900)},${minute(910)}\n`;
  await upload(page, "Choose labels", textFile("incidents.csv", labels));
  await page.getByText("incidents.csv").waitFor();
  await photograph(page, "tune");
  await button(page, "Run").click();

  await page.getByText("Every row of alarms is a signal. The best score comes first").waitFor();
  await page.getByText("Left out: 1 label outside the data").waitFor();
  expect((await cells(page, 0).allTextContents()).join()).toMatch(/^rank,tolerance,threshold,score,caught,/);
  expect((await cells(page, 1).allTextContents()).join()).toMatch(/^1,0.2,2,1.00,1 of 1,0,2m,/);
  const chart = page.getByRole("img", { name: "Signals with tolerance 0.2, threshold 2" });
  expect(await chart.locator(".shaded").count()).toBe(1);
  await page.getByText("vibration of <b>north</b>").waitFor();
  await photograph(page, "tuned");
  expect(await yamlView(page).inputValue()).toBe(PUMPS);

  const [report] = await Promise.all([
    page.waitForEvent("download"),
    button(page, "Download report").click(),
  ]);
  expect(report.suggestedFilename()).toBe("sweep-drift.html");
  expect(readFileSync(await report.path(), "utf8")).toContain("<th>drift_threshold</th>");

  await button(page, "Apply the best").click();
  await dialog(page).waitFor({ state: "detached" });
  expect(await yamlView(page).inputValue()).toBe(
    PUMPS.replace("noise: 0.1", "noise: 0.2").replace("threshold: 0.5", "threshold: 2"),
  );
  await page.keyboard.press("Control+z");
  expect(await yamlView(page).inputValue()).toBe(PUMPS);
});

test("a value that the topology was submitted with is replaced by the one that is applied", async () => {
  const page = await signIn();
  writeFileSync(join(server.workspaceOf("admin"), "pumps.csv"), readings());
  const headers = { "X-CSRF-Token": (await ask(page, "session")).csrf_token };
  const data = { name: "submitted", yaml: PUMPS, vars: { noise: "5" } };
  await page.request.post(`${server.url}/api/topologies`, { headers, data });
  await page.goto(`${server.url}/#/edit/admin/submitted`);
  await page.locator(".verdict[aria-busy=false]").waitFor();
  await box(page, "drift").click();
  await button(page, "Tune").click();
  await values(page, "tolerance").fill("0.2");
  await button(page, "Run").click();
  await button(page, "Apply the best").click();
  await deploy(page, "Update");
  expect((await ask(page, "topologies/me/submitted/text")).vars).toEqual({ noise: "0.2" });
});

test("an invalid combination says why in its row, and the keyboard applies another than the best", async () => {
  const page = await tune(PUMPS);
  await values(page, "threshold").fill("-1, 1, 2");
  await page.keyboard.press("Enter");
  await cells(page, 3).getByText("threshold must be at least 0, not -1").waitFor();
  expect(await page.getByRole("radio").count()).toBe(2);
  await photograph(page, "tuned-invalid");

  await page.keyboard.press("ArrowDown");
  await button(page, "Apply rank 2").waitFor();
  const second = await cells(page, 2).nth(1).textContent();
  await page.keyboard.press("Enter");
  await dialog(page).waitFor({ state: "detached" });
  expect(await yamlView(page).inputValue()).toBe(PUMPS.replace("threshold: 0.5", `threshold: ${second}`));
  await page.keyboard.press("Enter");
  expect(await values(page, "threshold").inputValue()).toBe("-1, 1, 2");
});

test("a window is tuned in a draft with no destination, against one list of several", async () => {
  const windowed = `sources:
  readings: { file: pumps.csv, key: pump, time: time }
nodes:
  level: { from: readings, window: { size: 10m }, use: aggregate, with: { field: vibration, functions: [mean] } }
  high: { from: level, use: filter, with: { where: vibration_mean > 2.5 } }
`;
  const page = await tune(windowed, "level");
  await values(page, "window.size").fill("1m, 4m");
  await choice(page, "Stream").selectOption("high");
  const lists = { east: [[minute(0), minute(5)]], west: [[minute(100), minute(125)]] };
  await upload(page, "Choose labels", textFile("windows.json", JSON.stringify(lists)));
  await choice(page, "List").selectOption("west");
  await choice(page, "Rank by").selectOption("false-alarms");
  await button(page, "Run").click();
  await page.getByText("The fewest false alarms come first").waitFor();
  await button(page, "Apply the best").click();
  await expect.poll(() => yamlView(page).inputValue()).toBe(windowed.replace("10m", "4m"));
});

test("a refusal is shown with its help", async () => {
  const page = await tune(WATCHING);
  const refusal = dialog(page).getByRole("alert");
  await values(page, "threshold").fill("1..600");
  await page.getByText("That makes 600 settings, and the limit is 500.").waitFor();
  await button(page, "Run").click();
  await refusal.getByText("600 settings pass the limit of 500. Sweep in coarse steps first").waitFor();

  await values(page, "threshold").fill("1..3");
  await button(page, "Run").click();
  await refusal.getByText("cannot give the same rows to every setting. A sweep reads files").waitFor();
});

test("a running sweep is stopped, and another can follow", async () => {
  const page = await tune(PUMPS);
  // Held back, so that it cannot end first.
  await page.route("**/api/sweep", () => {}, { times: 1 });
  await values(page, "threshold").fill("1, 2");
  await Promise.all([page.waitForRequest("**/api/sweep"), button(page, "Run").click()]);
  await Promise.all([page.waitForEvent("requestfailed"), button(page, "Stop").click()]);
  await button(page, "Run").waitFor();
  expect(await page.getByRole("alert").count()).toBe(0);

  await page.keyboard.press("Enter");
  await button(page, "Back").click();
  expect(await values(page, "threshold").inputValue()).toBe("1, 2");
});

test("values are counted as the server reads them", () => {
  const lists = ["a, b, a", "0.1..0.3:0.1, 0.2", "10m..60m:5m", "max(a, b), 'c,d'", "-2..2"];
  expect(lists.map(countValues)).toEqual([2, 3, 11, 2, 5]);
  for (const broken of ["1,", "3..1", "1m..2h", "1..2:0"])
    expect(countSettings(["1", broken])).toBeUndefined();
});

test("suggested values keep to the setting's kind and bounds", () => {
  expect(valuesAround("1h", { type: "string" })).toEqual(["30m", "45m", "1h", "90m", "2h"]);
  expect(valuesAround("2", { type: "integer", minimum: 2 })).toEqual(["2", "3", "4"]);
  expect(valuesAround("0.5", { type: "number", exclusiveMaximum: 1 })).toEqual([
    "0.25",
    "0.375",
    "0.5",
    "0.75",
  ]);
  expect(valuesAround("true", { type: "boolean" })).toEqual(["true", "false"]);
});
