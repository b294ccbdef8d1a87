// A helper that knows nothing of Tsuba.
export const gain = (x: number) => x * 3;
