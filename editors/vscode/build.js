// Bundles the client, and copies in the files that the extension shares with the Python package.
const { copyFileSync } = require("node:fs");

require("esbuild").buildSync({
  entryPoints: ["extension.js"],
  outdir: "dist",
  bundle: true,
  minify: true,
  platform: "node",
  external: ["vscode"],
});
copyFileSync("../../grammars/rules.tmLanguage.json", "dist/rules.tmLanguage.json");
copyFileSync("../../LICENSE", "dist/LICENSE");
