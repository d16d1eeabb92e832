// Starts `ruleengine lsp` for .rules files.
const { window, workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = async () => {
  const command = workspace.getConfiguration("ruleengine").get("command");
  const documentSelector = [{ language: "rules" }];
  client = new LanguageClient("ruleengine", { command, args: ["lsp"] }, { documentSelector });
  try {
    await client.start();
  } catch {
    window.showErrorMessage(
      `Cannot run "${command} lsp". Install ruleengine-nesy[lsp], or set ruleengine.command.`,
    );
  }
};

exports.deactivate = () => (client?.isRunning() ? client.stop() : undefined);
