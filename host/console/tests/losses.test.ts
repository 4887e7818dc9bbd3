/** What the server will not lose unasked. */

import { readFileSync } from "node:fs";
import { join } from "node:path";

import { expect, test } from "vitest";

import { WATCHING, ask, button, deploy, draft, startConsole, textFile, upload, visit } from "./harness";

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
