import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { expect, test } from "vitest";

import {
  ask,
  box,
  button,
  deploy,
  draft,
  drag,
  fieldPicker,
  inspector,
  setting,
  startConsole,
  tab,
  testPlugin,
  textFile,
  upload,
  visit,
  wire,
  yamlView,
} from "./harness";

const { server, signIn } = startConsole();

const readings = (value: number, count: number) => `boiler,${value}.5\n`.repeat(count);

test("a new user reaches a moving chart in one click", async () => {
  const page = await signIn();
  await page.getByRole("article", { name: "boiler-room" }).getByRole("button", { name: "Run" }).click();
  const chart = page.getByRole("img", { name: /^value of .*points$/ });
  const picture = () => chart.locator("canvas").evaluate((canvas: HTMLCanvasElement) => canvas.toDataURL());
  const [label, first] = [await chart.getAttribute("aria-label"), await picture()];
  await expect.poll(() => chart.getAttribute("aria-label")).not.toBe(label);
  await expect.poll(picture).not.toBe(first);
  await button(page, "Pause").click();
  await button(page, "Resume").waitFor();
});

test("a topology is drawn on an uploaded file, shows its signals, and takes a new threshold as it runs", async () => {
  const page = await signIn();
  await page.getByText("New topology").click();
  await page.getByLabel("Name of the topology").fill("drawn");

  await drag(page, "Sources", "file", 130, 200);
  await upload(page, "Upload", textFile("boiler.csv", `id,value\n${readings(50, 20)}${readings(55, 20)}`));
  await inspector(page).getByRole("region", { name: "Fields that it gives" }).getByText("value").waitFor();
  await inspector(page)
    .getByRole("region", { name: "Connector" })
    .getByRole("button", { name: /more settings/ })
    .click();
  await setting(page, "follow").selectOption("true");

  await drag(page, "Algorithms", "cusum", 400, 200);
  await wire(page, "readings", "cusum");
  await box(page, "cusum").getByText(/field/).waitFor();
  await expect.poll(() => fieldPicker(page).locator("option").allTextContents()).toEqual(["", "id", "value"]);
  await fieldPicker(page).selectOption("value");
  await setting(page, "target").fill("50.5");
  await setting(page, "tolerance").fill("1");
  await inspector(page)
    .getByRole("region", { name: "Parameters" })
    .getByRole("button", { name: /more settings/ })
    .click();
  await setting(page, "threshold").fill("19");

  await drag(page, "Destinations", "file", 670, 200);
  await wire(page, "cusum", "output");
  await page.getByText("Ready to run").waitFor();
  await deploy(page);

  // Each high reading adds 4 to the sum, so every fifth passes 19.
  await page.getByText("4 signals", { exact: true }).waitFor();
  const since = (await ask(page, "topologies/admin/drawn")).since;

  await button(page, "Edit").click();
  await box(page, "cusum").click();
  await setting(page, "threshold").fill("7");
  await deploy(page, "Update");
  appendFileSync(join(server.workspaceOf("admin"), "boiler.csv"), readings(55, 20));
  await page.getByText("14 signals", { exact: true }).waitFor();
  expect(await ask(page, "topologies/admin/drawn")).toMatchObject({ revision: 2, state: "running", since });

  const written = () =>
    readFileSync(join(server.workspaceOf("admin"), "output.csv"), "utf8")
      .trim()
      .split("\n");
  await expect.poll(() => written().length).toBe(61);
  expect(written().filter((line) => line.endsWith(",1"))).toHaveLength(14);

  await tab(page, "Revisions").click();
  await button(page, "Roll back to revision 1").click();
  await expect
    .poll(async () => (await ask(page, "topologies/admin/drawn/text")).yaml)
    .toContain("threshold: 19");
});

test("an uploaded plugin comes with its form, and runs", async () => {
  const page = await signIn();
  await visit(page, "Files");
  await upload(page, "Upload files", textFile("numbers.csv", "n\n10\n20\n41\n"));
  await page.getByRole("link", { name: "numbers.csv" }).waitFor();
  await visit(page, "Plugins");
  await upload(page, "Upload a plugin", testPlugin("moving-average"));
  await page.getByRole("row", { name: /moving-average/ }).waitFor();

  await draft(page, "smoothed", "sources:\n  numbers: { file: numbers.csv }\n");
  await box(page, "numbers").click();
  await page.keyboard.press("/");
  await page.keyboard.type("moving-av\n");
  await fieldPicker(page).selectOption("n");
  await setting(page, "count").fill("2");
  await page.getByRole("searchbox").fill("screen");
  await page.keyboard.press("Enter");
  expect(await yamlView(page).inputValue()).toContain("use: moving-average");
  await deploy(page);

  await page.getByLabel("wire from moving-average to screen").focus();
  await page.keyboard.press("Enter");
  await page.getByRole("cell", { name: "30.5", exact: true }).waitFor();
}, 600_000);
