/** What the server will not lose unasked. */

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";

import { expect, onTestFinished, test } from "vitest";

import {
  WATCHING,
  allow,
  ask,
  box,
  button,
  deploy,
  draft,
  inspector,
  startConsole,
  tab,
  textFile,
  upload,
  visit,
} from "./harness";

const { server, signIn } = startConsole();

test("a dialog names what would be lost, and nothing is until it is confirmed", async () => {
  const page = await signIn();
  const question = page.getByRole("dialog", { name: "This needs a confirmation" });
  const stored = () => readFileSync(join(server.workspaceOf("admin"), "notes.csv"), "utf8");
  await visit(page, "Files");
  await upload(page, "Upload files", textFile("notes.csv", "old"));
  await page.getByRole("link", { name: "notes.csv" }).waitFor();

  await upload(page, "Upload files", textFile("notes.csv", "new"));
  await question.getByText("notes.csv, which holds 3 bytes, would be replaced.").waitFor();
  await button(page, "Cancel").click();
  await page.getByText("Nothing has changed.").waitFor();
  expect(stored()).toBe("old");
  await upload(page, "Upload files", textFile("notes.csv", "new"));
  await button(page, "Go on").click();
  await expect.poll(stored).toBe("new");

  await draft(page, "boilers", WATCHING);
  await deploy(page);
  await button(page, "Kill boilers").click();
  await button(page, "Kill").click();
  await question.getByText("Topology boilers: the state of drift would be discarded.").waitFor();
  await button(page, "Go on").click();
  await button(page, "Start afresh").waitFor();
  expect((await ask(page, "topologies/me/boilers")).state).toBe("killed");
});

test("a node that is renamed keeps its state, and nothing is asked", async () => {
  const page = await signIn();
  await draft(page, "renaming", WATCHING);
  await deploy(page);
  await button(page, "Edit").click();
  await page.locator("main.editor").waitFor();
  await box(page, "drift").click();
  await inspector(page).getByLabel("Name of the part").fill("shift");
  await page.keyboard.press("Tab");
  await box(page, "shift").waitFor();
  await deploy(page, "Update");
  expect(JSON.stringify(await ask(page, "topologies/me/renaming/logs"))).toContain(
    "renamed `drift` to `shift`",
  );
});

test("dead letters are shown, and can be sent again and cleared", async () => {
  const page = await signIn();
  const hook = createServer((_, answer) => answer.writeHead(422).end()).listen(0, "127.0.0.1");
  onTestFinished(() => void hook.close());
  await once(hook, "listening");
  const address = `127.0.0.1:${(hook.address() as AddressInfo).port}`;
  await allow(page, address);
  const refusing = `sources: { asked: { call: true, fields: { id: text, n: int } } }
sinks:
  picky: { from: asked, http: { url: "http://${address}/" } }
  back: { from: asked, reply: true }
`;
  await draft(page, "refusing", refusing);
  await deploy(page);
  const { csrf_token } = await ask(page, "session");
  const call = { headers: { "X-CSRF-Token": csrf_token }, data: { id: "boiler", n: 1 } };
  await page.request.post(`${server.url}/api/topologies/me/refusing/call`, call);

  await tab(page, "Dead letters").click();
  await page.getByText("id=boiler n=1").waitFor();
  await button(page, "Send again").click();
  await page.getByText("1 row sent again.").waitFor();
  await expect
    .poll(
      async () =>
        (await ask(page, "topologies/me/refusing")).parts.find((it: { name: string }) => it.name === "picky")
          .failed,
    )
    .toBe(2);
  await button(page, "Clear the dead letters of picky").click();
  await button(page, "Clear").click();
  await page.getByText("No sink or plugin has left a row here.").waitFor();
});
