// With neither an editor nor HTTP nodes, Node-RED opens no port.
module.exports = {
  uiHost: "127.0.0.1",
  httpAdminRoot: false,
  httpNodeRoot: false,
  disableEditor: true,
  telemetry: { enabled: false, updateNotification: false },
  diagnostics: { enabled: false },
  externalModules: { autoInstall: false, palette: { allowInstall: false }, modules: { allowInstall: false } },
  credentialSecret: false,
  logging: { console: { level: "warn", metrics: false, audit: false } },
};
