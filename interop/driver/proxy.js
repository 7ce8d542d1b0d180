// An HTTP proxy on loopback whose connections a test can cut.

import { once } from "node:events";
import { createServer, request as forward } from "node:http";

export const isStream = ({ url }) => url.startsWith("/global/event");
export const isPrompt = ({ method, url }) => method === "POST" && url.includes("/message");

export class Proxy {
  /** Requests for which this holds are dropped on arrival. */
  drops = () => false;
  /** Requests for which this holds arrive, and their answers are dropped. */
  dropsAnswer = () => false;
  #open = new Set();
  #server;

  static async to(target) {
    const proxy = new Proxy();
    proxy.#server = createServer((request, response) => proxy.#pass(target, request, response));
    await once(proxy.#server.listen(0, "127.0.0.1"), "listening");
    proxy.url = `http://127.0.0.1:${proxy.#server.address().port}`;
    return proxy;
  }

  cut(which = () => true) {
    for (const request of this.#open) if (which(request)) request.socket.destroy();
  }

  stop() {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  #pass(target, request, response) {
    if (this.drops(request)) return request.socket.destroy();
    const { method, headers } = request;
    const onward = forward(target + request.url, { method, headers, agent: false }, (answer) => {
      if (this.dropsAnswer(request)) return request.socket.destroy();
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.on("error", () => response.destroy()).pipe(response);
    });
    this.#open.add(request);
    response.on("close", () => {
      this.#open.delete(request);
      onward.destroy();
    });
    request.pipe(onward.on("error", () => response.destroy()));
  }
}
