/** The real binary on a free loopback port, and Chromium. */

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";

import { type Browser, type Page, chromium } from "playwright-core";
import { afterAll, afterEach, beforeAll, expect } from "vitest";

export const ROOT = resolve(import.meta.dirname, "../../..");
export const PASSWORD = "correct horse";
const BINARY = process.env.CONTEXTOR_BIN ?? join(ROOT, "target/release/contextor");
const LAPTOP = { width: 1440, height: 900 };

export const WATCHING = `# Watches the boilers.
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

export function testPlugin(name: string): string {
  const folder = join(process.env.CARGO_BUILD_BUILD_DIR ?? join(ROOT, "target"), "plugins");
  const build = ["build", "--locked", "--profile=plugin", "--target=wasm32-wasip2"];
  execFileSync("cargo", [...build, `--package=test-plugin-${name}`], {
    cwd: ROOT,
    env: { ...process.env, CARGO_TARGET_DIR: folder, CARGO_BUILD_BUILD_DIR: folder },
    stdio: "pipe",
  });
  return join(folder, "wasm32-wasip2/plugin", `test_plugin_${name.replaceAll("-", "_")}.wasm`);
}

class Server {
  readonly data = mkdtempSync(join(tmpdir(), "contextor-console-"));
  url = "http://127.0.0.1:0";
  setupLink = "";
  #process?: ChildProcess;

  /** A second time, on the same port. */
  async start() {
    const options = ["serve", "--data", this.data, "--listen", new URL(this.url).host];
    const child = (this.#process = spawn(BINARY, options, { stdio: ["ignore", "ignore", "pipe"] }));
    const said = [];
    for await (const line of createInterface(child.stderr)) {
      said.push(line);
      this.setupLink = /http\S+\/setup#\S+/.exec(line)?.[0] ?? this.setupLink;
      const url = /Listening on (\S+)/.exec(line)?.[1];
      if (!url) continue;
      this.url = url;
      break;
    }
    child.stderr.resume();
    expect(said.join("\n")).toContain("Listening on");
  }

  async kill() {
    if (this.#process?.kill("SIGKILL")) await once(this.#process, "exit");
  }

  workspaceOf(user: string): string {
    const users = join(this.data, "users");
    return join(
      users,
      readdirSync(users).find((it) => it.endsWith(`-${user}`))!,
      "workspace",
    );
  }
}

/** One server for the file's tests, with the user `admin`. A script error or a breach of the policy fails a test. */
export function startConsole() {
  const server = new Server();
  const faults: string[] = [];
  let browser: Browser;

  const open = async (url: string) => {
    const page = await browser.newPage({ viewport: LAPTOP, locale: "en-GB", timezoneId: "UTC" });
    page.setDefaultTimeout(Number(process.env.PATIENCE_MS ?? 60_000));
    page.on("pageerror", (error) => faults.push(String(error)));
    page.on("console", (it) => {
      if (it.type() === "error" && !it.text().startsWith("Failed to load resource")) faults.push(it.text());
    });
    page.on("request", (it) => it.url().startsWith(server.url) || faults.push(`asked for ${it.url()}`));
    await page.goto(url);
    return page;
  };
  const enter = async (page: Page, name: string, action: string) => {
    await page.getByLabel("Name").fill(name);
    await page.getByLabel("Password").fill(PASSWORD);
    await button(page, action).click();
    await page.getByRole("navigation").waitFor();
    return page;
  };

  beforeAll(async () => {
    const executablePath = process.env.CHROMIUM ?? "/usr/bin/chromium";
    expect(existsSync(executablePath), "run `python3 tests/services/services.py install chromium`").toBe(
      true,
    );
    await server.start();
    browser = await chromium.launch({ executablePath });
    await enter(await open(server.setupLink), "admin", "Make the first admin");
  });
  afterEach(async ({ task }) => {
    for (const context of browser.contexts()) {
      const path = join(ROOT, "target/screenshots", `failed ${task.name}.png`);
      if (task.result?.state === "fail") await context.pages()[0]?.screenshot({ path });
      await context.close();
    }
    expect(faults.splice(0)).toEqual([]);
  });
  afterAll(async () => {
    await browser?.close();
    await server.kill();
    rmSync(server.data, { recursive: true });
  });

  return {
    server,
    open,
    signIn: async (name = "admin") => enter(await open(server.url), name, "Sign in"),
  };
}

export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
export const tab = (page: Page, name: string) => page.getByRole("tab", { name });
export const box = (page: Page, name: string) => page.locator(`.react-flow__node[data-id="${name}"]`);
export const inspector = (page: Page) => page.getByLabel("Inspector");
export const setting = (page: Page, name: string) => inspector(page).getByLabel(name, { exact: true });
export const yamlView = (page: Page) => page.getByRole("textbox", { name: "YAML" });
export const visit = (page: Page, place: string) =>
  page.getByRole("navigation").getByRole("link", { name: place }).click();

export async function drag(page: Page, group: string, item: string, x: number, y: number) {
  const from = page.getByRole("region", { name: group }).getByRole("button", { name: item, exact: true });
  await from.dragTo(page.locator(".canvas"), { targetPosition: { x, y } });
}

export async function wire(page: Page, from: string, to: string) {
  await box(page, from).locator(".source.react-flow__handle").hover();
  await page.mouse.down();
  await box(page, to).locator(".target.react-flow__handle").hover();
  await page.mouse.up();
  await page.getByLabel(`wire from ${from} to ${to}`, { exact: true }).waitFor({ state: "attached" });
}

export async function upload(page: Page, action: string, files: Parameters<Page["setInputFiles"]>[1]) {
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), button(page, action).click()]);
  await chooser.setFiles(files);
}

export function textFile(name: string, text: string) {
  return { name, mimeType: "text/plain", buffer: Buffer.from(text) };
}

/** Leaves the page in the editor, with the YAML view open. */
export async function draft(page: Page, name: string, yaml: string) {
  await page.goto(new URL("/#/new", page.url()).href);
  await page.getByLabel("Name of the topology").fill(name);
  await tab(page, "YAML").click();
  await yamlView(page).fill(yaml);
}

export async function deploy(page: Page, action = "Deploy") {
  await button(page, action).click();
  await page.locator("main.watch").waitFor();
}

/** It is a list to choose from once the server has said which fields arrive. */
export const fieldPicker = (page: Page) => inspector(page).getByRole("combobox", { name: "field" });

export async function allow(page: Page, endpoint: string) {
  await page.goto(new URL("/#/admin", page.url()).href);
  await button(page, "Allow an endpoint").click();
  await page.getByLabel("Host and port").fill(endpoint);
  await button(page, "Allow").click();
  await page.getByRole("cell", { name: endpoint, exact: true }).waitFor();
}

/** As the server has it. */
export async function ask(page: Page, path: string) {
  return page.evaluate((path) => fetch(`/api/${path}`).then((answer) => answer.json()), path);
}
