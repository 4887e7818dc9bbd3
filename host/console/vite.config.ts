import { defineConfig } from "vitest/config";

export default defineConfig({
  // The page's security policy allows nothing inline.
  build: { assetsInlineLimit: 0, chunkSizeWarningLimit: 1000 },
  server: { proxy: { "/api": "http://127.0.0.1:7700" } },
  test: {
    fileParallelism: false,
    testTimeout: 120_000,
    hookTimeout: 600_000,
    expect: { poll: { timeout: 60_000 } },
  },
});
