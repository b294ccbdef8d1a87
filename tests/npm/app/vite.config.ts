import { defineConfig } from 'vite'

export default defineConfig({
  // The project's own settings.
  base: './',
  worker: { format: 'es' },
})
