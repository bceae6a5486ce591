// This is preloaded into Node. Some versions warn at every start that following the proxy variables is experimental.
// The flag that hides one warning would stop older versions from starting at all.
const emit = process.emit;
process.emit = function (name, warning) {
  if (name === "warning" && warning && warning.code === "UNDICI-EHPA") return false;
  return emit.apply(this, arguments);
};
