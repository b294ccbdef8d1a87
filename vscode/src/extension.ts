// Starts a language server for each Tsuba workspace that has an open file, with that workspace's own Tsuba.

import { basename } from "node:path";
import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";
import { Generated, SCHEME } from "./generated.js";
import { commandIn, rootOf } from "./locating.js";

const clients = new Map<string, LanguageClient>();

function commandFor(root: string, words: string[]) {
  return commandIn(root, vscode.workspace.getConfiguration("tsuba", vscode.Uri.file(root)).get("path", ""), words);
}

function rootOfSource(document: vscode.TextDocument | undefined): string | undefined {
  const isSource = document?.languageId === "typescript" && document.uri.scheme === "file";
  return isSource ? rootOf(document.uri.fsPath) : undefined;
}

async function serve(document: vscode.TextDocument): Promise<void> {
  const root = rootOfSource(document);
  if (!root || clients.has(root)) return;
  const literally = root.replace(/[[\]{}*?]/g, "[$&]");
  const documentSelector = [{ scheme: "file", language: "typescript", pattern: `${literally}/**/*` }];
  const client = new LanguageClient("tsuba", `Tsuba: ${basename(root)}`, commandFor(root, ["lsp"]), { documentSelector });
  clients.set(root, client);
  try {
    await client.start();
  } catch {
    const advice = "Run `npm install` there, or set `tsuba.path`. Then run Tsuba: Restart the Language Server.";
    const chosen = await vscode.window.showErrorMessage(`Tsuba did not start in ${root}. ${advice}`, "Show Output");
    if (chosen) client.outputChannel.show();
  }
}

export async function deactivate(): Promise<void> {
  const running = [...clients.values()];
  clients.clear();
  await Promise.allSettled(running.map((client) => client.dispose()));
}

async function restart(): Promise<void> {
  await deactivate();
  for (const document of vscode.workspace.textDocuments) void serve(document);
}

export function activate({ subscriptions }: vscode.ExtensionContext): void {
  const { commands, window, workspace } = vscode;
  const generated = new Generated(commandFor);
  const show = (file = window.activeTextEditor?.document.uri, device?: unknown) =>
    file && generated.show(file, typeof device === "string" ? device : undefined);
  const noteEditor = () =>
    commands.executeCommand("setContext", "tsuba.isSource", Boolean(rootOfSource(window.activeTextEditor?.document)));
  subscriptions.push(
    workspace.registerTextDocumentContentProvider(SCHEME, generated),
    commands.registerCommand("tsuba.showGenerated", show),
    commands.registerCommand("tsuba.showGeneratedFor", async () => {
      const device = await window.showQuickPick(["cuda", "webgpu", "cpu"], { title: "The device" });
      if (device) await show(undefined, device);
    }),
    commands.registerCommand("tsuba.restart", restart),
    workspace.onDidOpenTextDocument(serve),
    workspace.onDidSaveTextDocument(() => generated.refresh()),
    workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("tsuba") && restart()),
    window.onDidChangeVisibleTextEditors(() => generated.refresh()),
    window.onDidChangeActiveTextEditor(noteEditor),
  );
  void noteEditor();
  void restart();
}
