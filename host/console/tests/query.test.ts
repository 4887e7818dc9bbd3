import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import type { Page } from "playwright-core";
import { expect, test } from "vitest";

import { ask, button, startConsole, textFile, upload, visit, yamlView } from "./harness";

const { server, signIn } = startConsole();

const TANKS = `tank,time,level
north,2025-03-01T10:00:10Z,1
<b>south</b>,2025-03-01T10:00:20Z,10
north,2025-03-01T10:00:30Z,3
north,2025-03-01T10:01:10Z,5
<b>south</b>,2025-03-01T10:01:20Z,20
<b>south</b>,2025-03-01T10:01:59Z,40
`;
const LEVELS = "EVERY 1 minute compute the mean and max of level BY tank FROM file tanks.csv";
const LIVE =
  "EVERY 1 second compute the mean of value of the last 2 seconds BY id FROM streaming source boilers";

const queryBox = (page: Page) => page.getByRole("textbox", { name: "Query" });
const state = (page: Page, name: string) => page.locator(`.progress .state.${name}`);

async function run(page: Page, query: string) {
  await visit(page, "Query");
  await queryBox(page).fill(query);
  await page.keyboard.press("Control+Enter");
}

async function answers(page: Page): Promise<string[][]> {
  const rows = await page.locator(".answers tbody tr").allInnerTexts();
  return rows.map((row) => row.trim().split("\t"));
}

test("a query over an uploaded file gives its numbers and charts, as text", async () => {
  const page = await signIn();
  await visit(page, "Files");
  await upload(page, "Upload files", textFile("tanks.csv", TANKS));
  await page.getByRole("row", { name: /tanks.csv/ }).waitFor();
  await run(page, LEVELS);
  await state(page, "finished").waitFor();
  const [first, second, third] = [0, 1, 2].map((minute) => `2025-03-01T10:0${minute}:00Z`);
  const table = await answers(page);
  expect(table.map((row) => row[2])).toEqual([third, third, second, second]);
  expect(table.sort()).toEqual([
    ["<b>south</b>", first, second, "10", "10"],
    ["<b>south</b>", second, third, "30", "40"],
    ["north", first, second, "2", "3"],
    ["north", second, third, "5", "5"],
  ]);
  for (const field of ["level_mean", "level_max"])
    await page
      .getByRole("img", { name: `${field}: 2 lines, 4 points` })
      .locator("canvas")
      .waitFor();
  await page.getByLabel("Key").selectOption("north");
  await page.getByRole("img", { name: "level_max: 1 line, 2 points" }).waitFor();

  await page.getByLabel("Once").check();
  await button(page, "Run").click();
  await page.getByText("2 answers").waitFor();
  expect((await answers(page)).map((row) => row[3]).sort()).toEqual(["30", "5"]);

  await button(page, "Explain").click();
  expect(await yamlView(page).inputValue()).toContain("use: aggregate");
  expect(await page.getByLabel("What it reads").textContent()).toContain("tanks.csv");
});

test("a SQLite file is tried as a named source, and queried", async () => {
  const page = await signIn();
  const filling = `create table tanks (time timestamp, level real);
    insert into tanks values (datetime('now', '-2 hours'), 100), (datetime('now', '-2 minutes'), 2),
      (datetime('now', '-1 minute'), 5)`;
  const script = "import sqlite3, sys; sqlite3.connect('plant.db').executescript(sys.argv[1])";
  execFileSync("python3", ["-c", script, filling], { cwd: server.workspaceOf("admin") });
  await visit(page, "Sources");
  await button(page, "New source").click();
  await page.getByLabel("Connector").selectOption("sql");
  await page.locator('datalist option[value="sqlite:plant.db"]').waitFor({ state: "attached" });
  await page.getByLabel("url", { exact: true }).fill("sqlite:plant.db");
  await page.getByLabel("table", { exact: true }).fill("tanks");
  await page.getByRole("button", { name: /^Test/ }).click();
  await page.getByRole("cell", { name: "100", exact: true }).waitFor();
  await button(page, "Cancel").click();

  await run(
    page,
    "EVERY 1 minute compute the mean of level of the last 1 hour FROM sqlite plant.db table tanks",
  );
  await page.getByText("1 answer").waitFor();
  expect((await answers(page))[0]?.at(-1)).toBe("3.5");
});

test("the examples with data give a chart without any setting up", async () => {
  const page = await signIn();
  await visit(page, "Query");
  const charts = {
    "Temperature by site": /^celsius_max: 2 lines/,
    "Requests by client": /^count: \d lines/,
    "Median speed so far": /^value_median: 1 line/,
  };
  for (const [example, name] of Object.entries(charts)) {
    await button(page, example).click();
    await page.getByRole("img", { name }).waitFor();
  }
});

test("a fault marks its word, also after letters of several bytes", async () => {
  const page = await signIn();
  await run(page, "EVERY 1 minute WHERE tank = 'süd 🌡'\ncompute the maen of level FROM file tanks.csv");
  expect(await page.locator("mark").textContent()).toBe("maen");
  expect(await page.getByRole("alert").textContent()).toMatch(/maen.*mean/);
  await queryBox(page).fill("EVERY fortnight");
  await page.locator("mark").waitFor({ state: "detached" });
  await button(page, "Explain").click();
  expect(await page.locator("mark").textContent()).toBe("fortnight");
});

test("rows that cannot be read are warned of", async () => {
  const page = await signIn();
  writeFileSync(join(server.workspaceOf("admin"), "torn.csv"), `${TANKS}north,2025-03-01T10:01:30Z,1,2,3\n`);
  await run(page, LEVELS.replace("tanks.csv", "torn.csv"));
  await page.getByText(/^1 row could not be read/).waitFor();
});

test("the options are sent, and only the text survives a reload", async () => {
  const page = await signIn();
  await visit(page, "Query");
  await page.getByText("Time, lateness and addresses").click();
  await page.getByLabel("lateness", { exact: true }).fill("5s");
  await button(page, "More of addresses").click();
  await page.getByLabel("postgres", { exact: true }).fill("postgres://ada:hunter2@localhost");
  const [sent] = await Promise.all([page.waitForRequest("**/api/query"), run(page, LEVELS)]);
  expect(sent.postDataJSON()).toEqual({
    query: LEVELS,
    once: false,
    lateness: "5s",
    addresses: { postgres: "postgres://ada:hunter2@localhost" },
  });
  await page.reload();
  expect(await queryBox(page).inputValue()).toBe(LEVELS);
  expect(await page.evaluate(() => JSON.stringify([localStorage, sessionStorage]))).not.toContain("hunter2");
});

test("a live query keeps answering until it is stopped, left, or cut off", async () => {
  const page = await signIn();
  await visit(page, "Sources");
  await button(page, "New source").click();
  await page.getByLabel("Name", { exact: true }).fill("boilers");
  await yamlView(page).fill("simulate: { sensors: 2, rate: 20 }\nkey: id\ntime: timestamp\n");
  await button(page, "Save").click();
  await page.getByRole("row", { name: /boilers/ }).waitFor();
  // The server sets memory aside for a query for as long as it runs.
  const reserved = async () => (await ask(page, "session")).user.usage.memory_mb;
  const count = async () => (await answers(page)).length;

  await run(page, LIVE);
  await page.getByRole("img", { name: /^value_mean: 2 lines/ }).waitFor();
  const soFar = await count();
  await expect.poll(count).toBeGreaterThanOrEqual(soFar + 4);
  expect(await reserved()).toBeGreaterThan(0);
  await button(page, "Stop").click();
  await state(page, "stopped").waitFor();
  await expect.poll(reserved).toBe(0);
  expect(await count()).toBeGreaterThan(soFar);

  await button(page, "Run").click();
  await state(page, "running").waitFor();
  await visit(page, "Files");
  await expect.poll(reserved).toBe(0);

  await run(page, LIVE);
  await state(page, "running").waitFor();
  await server.kill();
  await page.getByText("The connection was lost").waitFor();
  await server.start();
  await page.getByText("The server cannot be reached").waitFor({ state: "detached" });
});
