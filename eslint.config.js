import js from "@eslint/js";
import globals from "globals";

// Names in a profile are untrusted, so nothing in the viewer may turn a string into markup.
const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "write", "html"];

export default [
  { ignores: ["*", "!daemon", "!tests", "tests/*", "!tests/browser", "!tests/clickhouse"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-eval": "error", "no-shadow": "error", "prefer-const": "error" } },
  {
    files: ["daemon/web/viewer/*.js"],
    languageOptions: { globals: { ...globals.browser, d3: "readonly" } },
    rules: { "no-restricted-properties": ["error", ...markup.map((property) => ({ property }))] },
  },
  {
    files: ["tests/*/*.js"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
