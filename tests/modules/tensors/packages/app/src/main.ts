// Computes what `test_tensors.py` holds to PyTorch, and saves it in the folder that it is given.

import { readFileSync } from "node:fs";
import { region } from "@tsuba/gpu/host.js";
import { Device, loadSafetensors, saveSafetensors, Tensor, manualSeed } from "@tsuba/tensor/index.js";
import { decode, trainConvolutions, trainLanguageModel, trainWide } from "./models.js";

const folder = process.argv[2];
const device = Device.cuda(0);
const inputs = loadSafetensors(`${folder}/inputs.safetensors`, device);
const results: Record<string, Tensor> = {};

/** `[name, ...arguments]`, in which `"$x"` stands for a fresh copy of that input. */
const cases: [string, ...unknown[]][] = JSON.parse(readFileSync(`${folder}/cases.json`, "utf8"));
cases.forEach(([name, ...given], index) => {
  const leaves: Tensor[] = [];
  const resolve = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(resolve);
    if (value === "$device") return device;
    if (typeof value !== "string" || value[0] !== "$") return value;
    const copy = inputs[value.slice(1)].clone();
    if (copy.dtype === "f32" && !name.endsWith("_") && !value.endsWith("Fixed")) leaves.push(copy.setRequiresGrad());
    return copy;
  };
  const [first, ...rest] = given.map(resolve) as any[];
  manualSeed(index);
  const made =
    first instanceof Tensor && name in first ? (first as any)[name](...rest) : (Tensor as any)[name](first, ...rest);
  const outputs: Tensor[] = [made].flat();
  outputs.forEach((output, at) => (results[`${index}.output.${at}`] = output));
  if (outputs[0].requiresGrad) outputs[0].sin().sum().backward();
  leaves.forEach(({ grad }, at) => grad && (results[`${index}.gradient.${at}`] = grad));
});
saveSafetensors(`${folder}/operators.safetensors`, results);
saveSafetensors(`${folder}/copied.safetensors`, inputs, { from: "TypeScript" });

for (const model of [decode, trainWide, trainLanguageModel, trainConvolutions]) {
  manualSeed(1);
  region(() => saveSafetensors(`${folder}/${model.name}.safetensors`, model(device)));
}
