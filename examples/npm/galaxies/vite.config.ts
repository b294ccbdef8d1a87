import tsuba from "tsuba/vite";
import { defineConfig } from "vite";

export default defineConfig({ base: "./", plugins: [tsuba()] });
