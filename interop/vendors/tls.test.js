// HTTPS with a private certificate authority, directly and through a proxy. Everything is on loopback.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import https from "node:https";
import { connect, createServer as createTcpServer } from "node:net";
import { after, before, test } from "node:test";

import { SPRAG, World } from "../world/world.js";
import { Vendor } from "./vendor.js";

const tunnels = [];
let world, server, proxy;

before(async () => {
  world = await World.create();
  const issue = (name, more) => {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=${name}`;
    const args = `${request} -keyout ${name}.key -out ${name}.pem ${more}`.trim().split(" ");
    execFileSync("openssl", args, { cwd: world.repo, stdio: "pipe" });
  };
  const leaf = ["basicConstraints=CA:FALSE", "extendedKeyUsage=serverAuth", "subjectAltName=DNS:model.test,IP:127.0.0.1"];
  issue("ca", "");
  issue("other", "");
  issue("leaf", `-CA ca.pem -CAkey ca.key -addext ${leaf.join(" -addext ")}`);
  world.write("roots/ca.pem", world.read("ca.pem"));

  server = https.createServer({ key: world.read("leaf.key"), cert: world.read("leaf.pem") }, new Vendor().handle);
  proxy = createServer().on("connect", (request, client) => {
    tunnels.push([request.url, request.headers["proxy-authorization"]]);
    const upstream = connect(server.address().port, "127.0.0.1");
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    for (const socket of [client, upstream]) socket.on("error", () => socket.destroy());
    client.pipe(upstream).pipe(client);
  });
  for (const listener of [server, proxy]) await once(listener.listen(0, "127.0.0.1"), "listening");
});

after(async () => {
  for (const listener of [server, proxy]) listener?.close();
  await world.close();
});

async function ask(variables, host = `127.0.0.1:${server.address().port}`) {
  const usual = world.env;
  world.config.provider.local.options.baseURL = `https://${host}/v1`;
  world.env = { ...usual, ...variables, OPENCODE_CONFIG_CONTENT: JSON.stringify(world.config) };
  return world.run(SPRAG, "run", "hi").finally(() => (world.env = usual));
}

test("each certificate variable makes a private authority trusted", async () => {
  for (const variables of [
    { SSL_CERT_FILE: "ca.pem" },
    { SSL_CERT_DIR: "absent:roots" },
    { NODE_EXTRA_CA_CERTS: "ca.pem" },
    { SSL_CERT_FILE: "other.pem", NODE_EXTRA_CA_CERTS: "ca.pem" },
  ]) {
    const { stdout, stderr } = await ask(variables);
    assert.equal(stdout, "All read.\n", stderr);
  }
});

test("an unknown authority, or a file without certificates, is a clear error", async () => {
  assert.match((await ask({ SSL_CERT_FILE: "other.pem" })).stderr, /invalid peer certificate.*NODE_EXTRA_CA_CERTS/);
  assert.match((await ask({ NODE_EXTRA_CA_CERTS: "README.md" })).stderr, /NODE_EXTRA_CA_CERTS names README.md/);
});

test("HTTPS goes through the proxy, with its password", async () => {
  const HTTPS_PROXY = `http://me:p%40ss@127.0.0.1:${proxy.address().port}`;
  const { stdout, stderr } = await ask({ HTTPS_PROXY, SSL_CERT_FILE: "ca.pem" }, "model.test");
  assert.equal(stdout, "All read.\n", stderr);
  assert.deepEqual(tunnels, [["model.test:443", `Basic ${btoa("me:p@ss")}`]]);
});

test("HTTPS goes through a SOCKS proxy, which looks the name up, and a wrong password fails at once", async (t) => {
  const targets = [];
  const socks = createTcpServer(async (client) => {
    client.on("error", () => client.destroy());
    const answer = async (bytes) => (await (client.write(Buffer.from(bytes)) && once(client, "data")))[0];
    await once(client, "data");
    if (!(await answer([5, 2])).includes("p@ss")) return void client.end(Buffer.from([1, 1]));
    targets.push((await answer([1, 0])).subarray(5, -2).toString());
    client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    const upstream = connect(server.address().port, "127.0.0.1").on("error", () => client.destroy());
    client.pipe(upstream).pipe(client);
  });
  await once(socks.listen(0, "127.0.0.1"), "listening");
  t.after(() => socks.close());
  const through = (start) =>
    ask({ ALL_PROXY: `${start}@127.0.0.1:${socks.address().port}`, SSL_CERT_FILE: "ca.pem" }, "model.test");

  for (const scheme of ["socks5h", "socks"]) {
    const { stdout, stderr } = await through(`${scheme}://me:p%40ss`);
    assert.equal(stdout, "All read.\n", stderr);
  }
  assert.deepEqual(targets, ["model.test", "model.test"]);
  const { stderr } = await through("socks5h://me:hunter2");
  assert.ok(stderr.includes("SOCKS proxy's user and password") && !stderr.includes("hunter2"), stderr);
});
