// What happens when an object that holds native memory is collected.

type Backstop<Held> = Pick<FinalizationRegistry<Held>, "register" | "unregister">;

/** An older Node can spin for ever as it exits, if a registry has work left. There, nothing is collected. */
function isSound(): boolean {
  const [major, minor] = process.versions.node.split(".").map(Number);
  return major > 21 || (major === 20 && minor >= 12) || (major === 21 && minor >= 6);
}

export function backstop<Held>(release: (held: Held) => void): Backstop<Held> {
  return isSound() ? new FinalizationRegistry(release) : { register() {}, unregister: () => false };
}
