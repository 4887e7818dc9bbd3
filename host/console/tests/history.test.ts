import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";

import type { Page } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";

import {
  WATCHING,
  allow,
  box,
  button,
  deploy,
  draft,
  inspector,
  setting,
  startConsole,
  visit,
  yamlView,
} from "./harness";

const { server, signIn } = startConsole();

const written = async (page: Page) => parse(await yamlView(page).inputValue());

test("a history is added, moved to another connector and removed by its form", async () => {
  const page = await signIn();
  writeFileSync(join(server.workspaceOf("admin"), "past.csv"), "id,timestamp,value\n");
  await draft(page, "remembering", WATCHING);
  await box(page, "readings").click();
  const history = async () => (await written(page)).sources.readings.history;

  await setting(page, "Connector of the history").selectOption("sql");
  await setting(page, "url").fill("sqlite:other.db");
  await setting(page, "url").fill("");
  expect(await history()).toEqual({ sql: {} });
  await setting(page, "url").fill("sqlite:r.db");
  await setting(page, "table").fill("readings");
  await setting(page, "last").fill("30d");
  await setting(page, "warm_up").selectOption("true");
  expect(await yamlView(page).inputValue()).toContain(
    'history: { sql: { url: "sqlite:r.db", table: readings }, last: 30d, warm_up: true }',
  );

  await setting(page, "Connector of the history").selectOption("file");
  await setting(page, "file").fill("past.csv");
  expect(await history()).toEqual({ file: "past.csv", last: "30d", warm_up: true });
  await page.getByText("Ready to run").waitFor();

  await setting(page, "Connector of the history").selectOption("");
  expect(await yamlView(page).inputValue()).toBe(WATCHING);
});

test("a named source's form leaves the history to each topology", async () => {
  const page = await signIn();
  await visit(page, "Sources");
  await button(page, "New source").click();
  await page.getByLabel("Connector").selectOption("sql");
  await page
    .getByRole("button", { name: /more setting/ })
    .last()
    .click();
  await page.getByLabel("max_ahead").waitFor();
  expect(await page.getByText(/^(history|without_time)$/).count()).toBe(0);
});

test("a source says that its history is out of reach", async () => {
  const store = createServer((_, response) => response.writeHead(503).end()).listen(0, "127.0.0.1");
  onTestFinished(() => void store.close());
  await once(store, "listening");
  const [page, endpoint] = [await signIn(), `127.0.0.1:${(store.address() as AddressInfo).port}`];
  await allow(page, endpoint);
  const history = `history: { influxdb: { url: "http://${endpoint}", database: plant, measurement: boilers } }`;
  await draft(page, "held-up", WATCHING.replace("time: timestamp", `time: timestamp, ${history}`));
  await deploy(page);
  await box(page, "readings")
    .getByText(/^Its history: .*503/)
    .waitFor();
  await box(page, "readings").getByText("0 rows · history").click();
  await page.locator(".figures div", { hasText: "Reading its history" }).getByText("down").waitFor();
});

test("a window's form sets its first and last report", async () => {
  const page = await signIn();
  const windowed = "window: { size: 1m }\n    use: aggregate\n    with: { field: value, functions: [mean] }";
  await draft(page, "punctual", WATCHING.replace(/use: cusum\n.*/, windowed));
  await box(page, "drift").click();
  await inspector(page)
    .getByRole("group", { name: "window" })
    .getByRole("button", { name: /more setting/ })
    .click();
  const [first, until] = ["2026-03-01T10:00:00Z", "2026-03-02T10:00:00Z"];
  await setting(page, "first").fill(first);
  await setting(page, "punctual").selectOption("true");
  await setting(page, "until").fill(until);
  expect((await written(page)).nodes.drift.window).toEqual({ size: "1m", first, punctual: true, until });
  await page.getByText("Ready to run").waitFor();
});
