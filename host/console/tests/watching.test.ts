import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";

import { expect, test } from "vitest";

import {
  WATCHING,
  allow,
  box,
  button,
  deploy,
  draft,
  startConsole,
  tab,
  textFile,
  upload,
  visit,
} from "./harness";

const { server, signIn } = startConsole();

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

test("a rejected row is counted on its part, and explained", async () => {
  const page = await signIn();
  writeFileSync(join(server.workspaceOf("admin"), "spoiled.csv"), "n\n1\nseven\n3\n");
  await draft(
    page,
    "spoiled",
    `
sources: { rows: { file: spoiled.csv, fields: { n: int } } }
sinks: { screen: { from: rows, file: "-" } }
`,
  );
  await deploy(page);
  await box(page, "rows").getByText("1 row set aside").waitFor();
  await tab(page, "Rejects and errors").click();
  await expect.poll(() => page.getByRole("region", { name: "Details" }).textContent()).toContain("seven");
});

test("of a fast stream the page keeps only the latest rows, and says so", async () => {
  const page = await signIn();
  await draft(page, "fast", WATCHING.replace("rate: 20", "rate: 30000"));
  await deploy(page);
  await page.getByText(/rows passed unseen/).waitFor();
  await page.getByRole("img", { name: "value of drift: 2,000 points" }).waitFor();
  await button(page, "Pause").click();
  await button(page, "Resume").waitFor();
});

test("rows that wait for a stuck destination show on its wire", async ({ onTestFinished }) => {
  const mute = createServer((socket) => socket.on("error", () => {}).unref()).listen(0, "127.0.0.1");
  onTestFinished(() => void mute.close());
  await once(mute, "listening");
  const endpoint = `127.0.0.1:${(mute.address() as AddressInfo).port}`;

  const page = await signIn();
  await allow(page, endpoint);

  const stuck = WATCHING.replace('file: "-"', `http: { url: "http://${endpoint}/" }`);
  await draft(page, "stuck", stuck.replace("rate: 20", "rate: 5000"));
  await deploy(page);
  await page
    .locator(".wire-label")
    .getByText(/\d.* waiting/)
    .first()
    .waitFor();
});

test("a failing topology says why", async () => {
  const [page, file] = [await signIn(), join(server.workspaceOf("admin"), "gone.csv")];
  writeFileSync(file, "n\n1\n");
  await draft(
    page,
    "bereft",
    `
sources: { rows: { file: gone.csv, follow: true } }
sinks: { screen: { from: rows, file: "-" } }
`,
  );
  await deploy(page);
  await server.kill();
  rmSync(file);
  await server.start();
  await page.locator(".state.failing").waitFor();
  await page
    .getByRole("region", { name: "Notes" })
    .getByText(/gone\.csv/)
    .first()
    .waitFor();
});
