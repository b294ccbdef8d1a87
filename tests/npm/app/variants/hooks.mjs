export const resolve = (specifier, context, next) => next(specifier === "variant" ? "./special.ts" : specifier, context);
