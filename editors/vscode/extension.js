const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

exports.activate = (context) => {
  const [command, ...args] = workspace.getConfiguration("sk").get("server");
  const client = new LanguageClient("sk", "SK", { command, args }, { documentSelector: ["sk"] });
  context.subscriptions.push(client);
  return client.start();
};
