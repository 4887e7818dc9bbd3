/** Walks through every page, and leaves pictures of them in target/screenshots, to be looked at. */

import { writeFileSync } from "node:fs";
import { join } from "node:path";

import type { Page } from "playwright-core";
import { expect, test } from "vitest";

import {
  PASSWORD,
  ROOT,
  WATCHING,
  ask,
  box,
  button,
  draft,
  inspector,
  setting,
  startConsole,
  tab,
  visit,
  yamlView,
} from "./harness";

const { server, open, signIn } = startConsole();

async function look(page: Page, name: string) {
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    await page.evaluate(
      () => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))),
    );
    await page.screenshot({
      path: join(ROOT, "target/screenshots", `${name}-${colorScheme}.png`),
      animations: "disabled",
    });
  }
  expect(await page.getByText("This page could not be shown").count()).toBe(0);
  expect(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth)).toBe(0);
}

test("a wrong password is refused in words", async () => {
  const page = await open(server.url);
  await page.getByLabel("Name").fill("admin");
  await page.getByLabel("Password").fill("a wrong guess");
  await button(page, "Sign in").click();
  expect(await page.getByRole("alert").textContent()).toMatch(/password/);
  await look(page, "sign-in");
});

test("a topology is watched and edited", async () => {
  const page = await signIn();
  const example = page.getByRole("article", { name: "boiler-room" });
  await example.waitFor();
  await look(page, "welcome");
  await example.getByRole("button", { name: "Run" }).click();
  await page.locator(".wire-label .rate").first().waitFor();
  await page.getByText(/\b([7-9]|\d\d+) signals/).waitFor();
  await look(page, "watch");
  for (const view of ["Points", "Histogram", "Star"]) {
    await tab(page, view).click();
    await look(page, `watch-${view.toLowerCase()}`);
  }

  await box(page, "drift").click();
  await page.getByLabel("Tasks").fill("2");
  await button(page, "Rebalance").click();
  await box(page, "drift").getByText("2 tasks").waitFor();
  for (const pane of ["Rejects", "Log", "Revisions"]) {
    await tab(page, pane).click();
    await look(page, `watch-${pane.toLowerCase()}`);
  }

  await button(page, "Edit").click();
  await page.getByText("Ready to run").waitFor();
  await look(page, "editor");
  await box(page, "drift").click();
  await tab(page, "YAML").click();
  await look(page, "editor-node");
  await button(page, "Settings of the wire from readings").click();
  await button(page, "Preview").click();
  await page.getByRole("cell").first().waitFor();
  await look(page, "editor-wire");
  await box(page, "readings").click();
  await page.getByRole("region", { name: "Destinations" }).getByRole("button", { name: "mqtt" }).click();
  await page.getByText(/to mend/).waitFor();
  await tab(page, "Problems").click();
  await look(page, "editor-problems");
});

test("a named source is tried and stored, and is then in the palette", async () => {
  const page = await signIn();
  writeFileSync(join(server.workspaceOf("admin"), "gauges.csv"), "id,bar\nnorth,1.5\n");
  await visit(page, "Sources");
  await button(page, "New source").click();
  await look(page, "source-new");
  await page.getByLabel("Name", { exact: true }).fill("gauges");
  await yamlView(page).fill("file: gauges.csv\nfollow: true\n");
  await page.getByRole("button", { name: /^Test/ }).click();
  await page.getByRole("dialog").getByText("north").waitFor();
  await look(page, "source-tried");
  await button(page, "Save").click();
  await page.getByRole("row", { name: /gauges/ }).waitFor();
  await page.goto(`${server.url}/#/new`);
  await page.getByRole("region", { name: "Sources" }).getByRole("button", { name: "gauges" }).waitFor();
  await look(page, "editor-empty");
});

test("a query is answered, explained and refused", async () => {
  const page = await signIn();
  await visit(page, "Query");
  await look(page, "query-empty");
  await button(page, "Temperature by site").click();
  await page.getByRole("img", { name: /^celsius_mean: 2 lines/ }).waitFor();
  await look(page, "query");
  await button(page, "Explain").click();
  await yamlView(page).waitFor();
  await look(page, "query-explained");
  await button(page, "Close").click();

  await page.getByText("Time, lateness and addresses").click();
  await button(page, "More of addresses").click();
  const query = page.getByRole("textbox", { name: "Query" });
  await query.fill((await query.inputValue()).replace("celsius", "celcius"));
  await button(page, "Run").click();
  await page.locator("mark").waitFor();
  await look(page, "query-refused");
});

test("each database has a form, in the editor and as a named source and destination", async () => {
  const page = await signIn();
  const tables = { sql: "table", influxdb: "measurement", cassandra: "table" };
  for (const [connector, table] of Object.entries(tables)) {
    await draft(page, "stored", "");
    for (const group of ["Sources", "Destinations"]) {
      await page.getByRole("region", { name: group }).getByRole("button", { name: connector }).click();
      await setting(page, table).fill("readings");
      await look(page, `editor-${connector}-${group.toLowerCase()}`);
    }
    for (const kind of ["source", "destination"]) {
      await visit(page, `${kind}s`);
      await button(page, `New ${kind}`).click();
      await page.getByLabel("Connector").selectOption(connector);
      await page.getByLabel(table, { exact: true }).fill("readings");
      expect(await yamlView(page).inputValue()).toBe(`${connector}:\n  ${table}: readings\n`);
      await look(page, `${kind}-${connector}`);
      await button(page, "Cancel").click();
    }
  }

  await draft(page, "past", WATCHING);
  await box(page, "readings").click();
  await setting(page, "Connector of the history").selectOption("sql");
  await inspector(page).getByText("warm_up").scrollIntoViewIfNeeded();
  await look(page, "editor-history");
});

test("the admin makes a user, who sees none of the admin's things", async () => {
  const page = await signIn();
  await page.goto(`${server.url}/#/admin`);
  await button(page, "New user").click();
  await page.getByRole("dialog").getByLabel("Name").fill("ada");
  await page.getByRole("dialog").getByLabel("Password").fill(PASSWORD);
  await look(page, "admin-user");
  await button(page, "Save").click();
  await button(page, "Edit ada").waitFor();
  await look(page, "admin");

  const hers = await signIn("ada");
  await hers.getByText("Start with an example").waitFor();
  expect(await ask(hers, "topologies")).toEqual([]);
  expect(await hers.getByRole("link", { name: "Admin" }).count()).toBe(0);
  await visit(hers, "ada");
  await look(hers, "account");
  await button(hers, "Sign out").click();
  await button(hers, "Sign in").waitFor();
});

test("the lists show what there is", async () => {
  const page = await signIn();
  for (const place of ["Topologies", "Sources", "Destinations", "Plugins", "Files", "Examples"]) {
    await visit(page, place);
    await page.getByRole("heading", { name: place, level: 1 }).waitFor();
    await page.locator("main table, main .empty, main article").first().waitFor();
    await look(page, place.toLowerCase());
  }
});
