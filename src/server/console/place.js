// The project, model and version on show. They are kept in the address, so that links and Back work.

export const currentPlace = () => ({
  project: "",
  model: "",
  version: "",
  ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))),
});

export function linkTo(changes) {
  const place = { project: currentPlace().project, ...changes };
  return `#${new URLSearchParams(Object.entries(place).filter(([, name]) => name))}`;
}
