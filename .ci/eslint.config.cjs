const globals = require("globals");

module.exports = [
  require("@eslint/js").configs.recommended,
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
  { files: ["functions/**"], languageOptions: { globals: globals.browser, sourceType: "script" } },
];
