import { copyFileSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { expect, test } from "vitest";
import { parse } from "yaml";

import {
  ROOT,
  WATCHING,
  ask,
  box,
  button,
  deploy,
  draft,
  fieldPicker,
  inspector,
  visit,
  setting,
  startConsole,
  tab,
  yamlView,
} from "./harness";

const { server, signIn } = startConsole();

test("the form and the YAML follow each other, keep comments, and are undone together", async () => {
  const page = await signIn();
  await draft(page, "both-ways", WATCHING);
  await box(page, "drift").click();
  await setting(page, "threshold").fill("12");
  expect(await yamlView(page).inputValue()).toBe(WATCHING.replace("threshold: 8", "threshold: 12"));

  await yamlView(page).fill(WATCHING.replace("field: value", "field: valeu"));
  expect(await setting(page, "threshold").inputValue()).toBe("8");
  await box(page, "drift").getByText(/valeu/).waitFor();

  await box(page, "drift").click();
  await page.keyboard.press("Delete");
  await box(page, "drift").waitFor({ state: "detached" });
  await page.keyboard.press("Control+z");
  await page.keyboard.press("Control+z");
  expect(await setting(page, "threshold").inputValue()).toBe("12");
});

test("an inserted formatter is seen on its wire", async () => {
  const page = await signIn();
  const windowed = "window: { size: 1m }\n    use: merge";
  await draft(page, "fused", WATCHING.replace(/use: cusum\n.*/, windowed));
  await page.locator(".wire-label").getByText("+ flatten").waitFor();
});

test("a wire's buffer, a window and a sub-flow are set up by forms", async () => {
  const page = await signIn();
  copyFileSync(
    join(ROOT, "topologies/parts/high-level.yaml"),
    join(server.workspaceOf("admin"), "high-level.yaml"),
  );
  await draft(page, "formed", WATCHING);
  await box(page, "drift").click();
  await button(page, "Settings of the wire from readings").click();
  await button(page, "More of buffer").click();
  await setting(page, "size").fill("500");
  await setting(page, "overflow").selectOption("drop-head");

  await box(page, "readings").click();
  await page
    .getByRole("region", { name: "Sub-flows" })
    .getByRole("button", { name: "high-level.yaml" })
    .click();
  await setting(page, "field").fill("value");
  await setting(page, "limit").fill("50");
  await button(page, "aggregate").click();
  await fieldPicker(page).selectOption("level");
  await setting(page, "size").press("End");
  for (let presses = 0; presses < 4; presses += 1) await page.keyboard.press("Backspace");
  await page.keyboard.type("2s");
  await page.getByRole("region", { name: "Destinations" }).getByRole("button", { name: "screen" }).click();
  await box(page, "aggregate").click();
  await inspector(page)
    .getByRole("button", { name: /more setting/ })
    .first()
    .click();
  await page.keyboard.press("Backspace");

  expect(parse(await yamlView(page).inputValue()).nodes).toMatchObject({
    drift: { from: { node: "readings", buffer: { size: 500, overflow: "drop-head" } } },
    "high-level": { from: "readings", use: "./high-level.yaml", with: { field: "value", limit: 50 } },
    aggregate: { from: "high-level", window: { size: "2s" }, with: { field: "level" } },
  });
  await setting(page, "functions").fill("[min, max]");
  await page.keyboard.press("Control+s");
  await page.locator("main.watch").waitFor();
  expect((await ask(page, "topologies/admin/formed/text")).yaml).toContain("functions: [min, max]");
  await box(page, "aggregate")
    .getByText(/^[1-9]\d* rows?/)
    .waitFor();
});

test("unsaved work survives a reload", async () => {
  const page = await signIn();
  await draft(page, "unsaved", WATCHING);
  await page.reload();
  await box(page, "drift").waitFor();
  await tab(page, "YAML").click();
  expect(await yamlView(page).inputValue()).toBe(WATCHING);
  expect(await page.getByLabel("Name of the topology").inputValue()).toBe("unsaved");
});

test("a format keeps its name while its settings are opened, emptied and closed", async () => {
  const page = await signIn();
  await draft(page, "formats", "sources:\n  rows: { file: rows.txt, format: csv }\n");
  const format = async () => parse(await yamlView(page).inputValue()).sources.rows.format;
  await box(page, "rows").click();
  await button(page, "More of format").click();
  await setting(page, "delimiter").fill(";");
  expect(await format()).toEqual({ csv: { delimiter: ";" } });
  await setting(page, "delimiter").fill("");
  expect(await format()).toEqual({ csv: {} });
  await button(page, "Less of format").click();
  expect(await format()).toBe("csv");
});

test("each new draft is kept apart, and is found again in the list", async () => {
  const page = await signIn();
  for (const name of ["one", "another"]) {
    await visit(page, "Examples");
    await page.getByRole("article", { name: "boiler-room" }).getByText("Open in the editor").click();
    await page.getByLabel("Name of the topology").fill(name);
  }
  await visit(page, "Topologies");
  await page.getByRole("link", { name: "another" }).waitFor();
  await page.getByRole("link", { name: "one", exact: true }).click();
  await box(page, "spikes").waitFor();
  expect(await page.getByLabel("Name of the topology").inputValue()).toBe("one");
});

test("a draft does not pass to a later topology of the same name", async () => {
  const page = await signIn();
  await draft(page, "twice", WATCHING);
  await deploy(page);
  await button(page, "Edit").click();
  await page.locator("main.editor").waitFor();
  await box(page, "drift").click();
  await setting(page, "threshold").fill("99");
  await page.goBack();
  await button(page, "Delete twice").click();
  await page.getByRole("dialog").getByRole("button", { name: "Delete" }).click();
  await button(page, "Go on").click();
  await button(page, "New topology").waitFor();

  await draft(page, "twice", WATCHING);
  await deploy(page);
  await button(page, "Edit").click();
  await page.locator("main.editor").waitFor();
  await box(page, "drift").click();
  expect(await setting(page, "threshold").inputValue()).toBe("8");
});

test("a moved box is saved, and restarts nothing", async () => {
  const page = await signIn();
  await draft(page, "moved", WATCHING);
  await deploy(page);
  const status = () => ask(page, "topologies/admin/moved");
  await expect.poll(async () => (await status()).parts[0]?.rows_out).toBeGreaterThan(20);
  const before = await status();

  await button(page, "Edit").click();
  await page.locator("main.editor").waitFor();
  await box(page, "drift").click();
  await page.keyboard.press("Shift+ArrowDown");
  await deploy(page, "Save");

  const [after, { yaml }] = [await status(), await ask(page, "topologies/admin/moved/text")];
  expect(yaml.startsWith(`${WATCHING}\n# layout: `)).toBe(true);
  expect(after).toMatchObject({ revision: 2, since: before.since });
  expect(after.parts[0].rows_out).toBeGreaterThanOrEqual(before.parts[0].rows_out);
});

test("the second of two saves is a conflict", async () => {
  const [first, second] = [await signIn(), await signIn()];
  await draft(first, "contested", WATCHING);
  await deploy(first);
  await button(first, "Edit").click();
  await first.locator("main.editor").waitFor();
  await second.goto(first.url());
  for (const [page, threshold] of [
    [first, "11"],
    [second, "22"],
  ] as const) {
    await box(page, "drift").click();
    await setting(page, "threshold").fill(threshold);
  }
  await deploy(first, "Update");
  await button(second, "Update").click();
  await second.getByRole("dialog").getByText("Somebody has saved this meanwhile").waitFor();
  const stored = async () => (await ask(first, "topologies/admin/contested/text")).yaml;
  expect(await stored()).toContain("threshold: 11");

  await deploy(second, "Replace it with mine");
  expect(await stored()).toContain("threshold: 22");
});

test("a preview shows each part's rows, and writes nothing", async () => {
  const page = await signIn();
  const workspace = server.workspaceOf("admin");
  writeFileSync(join(workspace, "few.csv"), "n\n1\n2\n3\n");
  await draft(
    page,
    "tried",
    `
sources: { few: { file: few.csv } }
nodes: { large: { from: few, use: filter, with: { where: n > 2 } } }
sinks: { kept: { from: large, file: kept.csv } }
`,
  );
  await button(page, "Preview").click();
  await box(page, "large").getByText("1 row", { exact: true }).waitFor();
  await box(page, "large").click();
  await expect.poll(() => page.getByRole("cell").allTextContents()).toEqual(["3"]);
  await box(page, "few").click();
  await expect.poll(() => page.getByRole("cell").allTextContents()).toEqual(["3", "2", "1"]);
  expect(existsSync(join(workspace, "kept.csv"))).toBe(false);
});
