// An extension that does in the editor what a user would, and writes down what it sees.

const { renameSync, writeFileSync } = require("node:fs");
const { commands, debug, languages, Location, Position, SourceBreakpoint, Uri, window, workspace } = require("vscode");

async function until(look) {
  for (const end = Date.now() + 120_000; Date.now() < end; await new Promise((resolve) => setTimeout(resolve, 100))) {
    const found = await look();
    if (found) return found;
  }
  throw new Error(`never true: ${look}`);
}

async function drive(seen) {
  const [folder] = workspace.workspaceFolders;
  const uri = Uri.joinPath(folder.uri, "src/blur.ts");
  const editor = await window.showTextDocument(uri);
  const placeOf = (text) => editor.document.positionAt(editor.document.getText().indexOf(text));
  const problems = () => languages.getDiagnostics(uri).filter(({ source }) => source === "tsuba");

  await editor.edit((edit) => edit.insert(placeOf("dxX();"), "i"));
  const problem = await until(() => problems()[0]);
  seen.problem = problem.message;
  const actions = await commands.executeCommand("vscode.executeCodeActionProvider", uri, problem.range, "quickfix", 10);
  await workspace.applyEdit(actions.find(({ edit, title }) => edit && title.includes("threadIdxX")).edit);
  await until(() => !problems().length);

  const hovers = await commands.executeCommand("vscode.executeHoverProvider", uri, placeOf("i < n"));
  seen.hover = hovers.flatMap(({ contents }) => contents.map(({ value }) => value)).join("\n");

  await editor.document.save();
  await commands.executeCommand("tsuba.showGenerated");
  const beside = await until(() => window.visibleTextEditors.find(({ viewColumn }) => viewColumn === 2));
  seen.generated = beside.document.getText();
  await editor.edit((edit) => edit.insert(placeOf("2 * x"), "4321"));
  await editor.document.save();
  await until(() => beside.document.getText().includes("43212"));

  const stops = [];
  debug.registerDebugAdapterTrackerFactory("*", {
    createDebugAdapterTracker: (session) => ({
      onDidSendMessage: ({ event, body }) => event === "stopped" && stops.push([session, body.threadId]),
    }),
  });
  debug.addBreakpoints([new SourceBreakpoint(new Location(Uri.joinPath(folder.uri, "src/amplify.ts"), new Position(21, 0)))]);
  const launch = JSON.parse(process.env.LAUNCH);
  await debug.startDebugging(folder, { ...launch, program: "${workspaceFolder}/src/program.ts" });
  const [session, threadId] = await until(() => stops[0]);
  const [frame] = (await session.customRequest("stackTrace", { threadId })).stackFrames;
  seen.stoppedAt = `${frame.source.path}:${frame.line}`;
  await debug.stopDebugging();
}

exports.activate = async () => {
  const seen = {};
  await drive(seen).catch((error) => (seen.error = error.stack));
  writeFileSync(`${process.env.SEEN}.draft`, JSON.stringify(seen));
  renameSync(`${process.env.SEEN}.draft`, process.env.SEEN);
};
