// Shows a file's generated code beside it, and keeps that current as files are saved.

import { execFile } from "node:child_process";
import * as vscode from "vscode";
import { type Command, rootOf } from "./locating.js";

export const SCHEME = "tsuba-generated";
const SUFFIX = " (generated)";
const LANGUAGES: Record<string, string> = { cu: "cuda-cpp", cpp: "cpp", wgsl: "wgsl" };

export class Generated implements vscode.TextDocumentContentProvider {
  private readonly changes = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.changes.event;

  constructor(private readonly commandFor: (root: string, words: string[]) => Command) {}

  /** With no device, the workspace's backend. */
  async show(file: vscode.Uri, device = ""): Promise<void> {
    const uri = vscode.Uri.from({ scheme: SCHEME, path: file.fsPath + SUFFIX, query: device });
    let document = await vscode.workspace.openTextDocument(uri);
    const language = LANGUAGES[/^\/\/ .*\.(\w+)$/.exec(document.lineAt(0).text)?.[1] ?? ""];
    if ((await vscode.languages.getLanguages()).includes(language))
      document = await vscode.languages.setTextDocumentLanguage(document, language);
    await vscode.window.showTextDocument(document, { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true });
  }

  /** Any file may be a kernel's helper. */
  refresh(): void {
    for (const { document } of vscode.window.visibleTextEditors)
      if (document.uri.scheme === SCHEME) this.changes.fire(document.uri);
  }

  /** After an error the text is that error, so that old code is never taken for the current. */
  provideTextDocumentContent({ path, query: device }: vscode.Uri, token: vscode.CancellationToken): Promise<string> {
    const file = path.slice(0, -SUFFIX.length);
    const words = ["show", file, ...(device ? ["--device", device] : [])];
    const { command, args, options } = this.commandFor(rootOf(file) ?? "/", words);
    return new Promise((resolve) => {
      const child = execFile(command, args, { ...options, maxBuffer: Infinity }, (error, code, problems) =>
        resolve(error ? (problems || error.message).replace(/^/gm, "// ") : code),
      );
      token.onCancellationRequested(() => child.kill());
    });
  }
}
