// The suite imports `globSync`, which Node 20 lacks. Its client scenarios never call it.

const FS = `export * from "node:fs"; export { default } from "node:fs"; export const globSync = undefined;`;

export function resolve(specifier, context, next) {
  const isSuite = context.parentURL?.endsWith("/conformance/dist/index.js");
  return next(isSuite && specifier === "fs" ? `data:text/javascript,${encodeURIComponent(FS)}` : specifier, context);
}
