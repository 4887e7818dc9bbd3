import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { expect, test } from "vitest";

import {
  ask,
  box,
  button,
  deploy,
  draft,
  setting,
  startConsole,
  tab,
  textFile,
  upload,
  visit,
  yamlView,
} from "./harness";

const { server, signIn } = startConsole();

const WATCHING = `# Watches the boilers.
sources:
  readings: { simulate: { sensors: 2, rate: 20 }, key: id, time: timestamp }

nodes:
  drift:
    from: readings   # all of them
    use: cusum
    with: { field: value, target: 50, tolerance: 1, threshold: 8 }

sinks:
  screen: { from: drift, file: "-" }
`;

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

test("unsaved work survives a reload", async () => {
  const page = await signIn();
  await draft(page, "unsaved", WATCHING);
  await page.reload();
  await box(page, "drift").waitFor();
  await tab(page, "YAML").click();
  expect(await yamlView(page).inputValue()).toBe(WATCHING);
  expect(await page.getByLabel("Name of the topology").inputValue()).toBe("unsaved");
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

test("markup stays text, and a 64-bit id stays exact", async () => {
  const page = await signIn();
  const markup = "<img src=x onerror=alert(1)>";
  await visit(page, "Files");
  await upload(page, "Upload files", textFile("odd.csv", `id,<b>note</b>\n9007199254740993,${markup}\n`));
  await page.getByRole("link", { name: "odd.csv" }).waitFor();
  await draft(
    page,
    "odd",
    `description: ${markup}\nsources: { odd: { file: odd.csv } }\nsinks: { screen: { from: odd, file: "-" } }`,
  );
  await deploy(page);
  await tab(page, "Rows and charts").click();
  await page.getByRole("tab", { name: "Rows", exact: true }).click();
  await expect.poll(() => page.getByRole("cell").allTextContents()).toEqual(["9007199254740993", markup]);
  await page.getByRole("columnheader", { name: "<b>note</b>" }).waitFor();
  expect(await page.locator("main img, main b").count()).toBe(0);
});

test("a lost connection shows, and the chart goes on once it is back", async () => {
  const page = await signIn();
  await draft(page, "steady", WATCHING);
  await deploy(page);
  const label = () => page.getByRole("img", { name: /^value of/ }).getAttribute("aria-label");
  await label();

  await server.kill();
  const warning = page.getByText("The server cannot be reached");
  await warning.waitFor();
  const stale = await label();
  await server.start();
  await warning.waitFor({ state: "detached" });
  await expect.poll(label).not.toBe(stale);
});
