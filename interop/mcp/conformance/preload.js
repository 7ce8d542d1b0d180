// Loaded before the conformance suite, to run it on Node 20 and to keep its servers on loopback.

import dns from "node:dns";
import { register } from "node:module";
import { Server } from "node:net";

register("./hooks.js", import.meta.url);

const { listen } = Server.prototype;
const LOOPBACK = { address: "127.0.0.1", family: 4 };

Server.prototype.listen = function (port, ...rest) {
  // The suite reads the address as soon as this returns, so the host must be looked up without waiting.
  const { lookup } = dns;
  dns.lookup = (_, ...args) =>
    args[0].all ? args.at(-1)(null, [LOOPBACK]) : args.at(-1)(null, LOOPBACK.address, LOOPBACK.family);
  try {
    return listen.call(this, port, LOOPBACK.address, ...rest.filter((it) => typeof it === "function"));
  } finally {
    dns.lookup = lookup;
  }
};
