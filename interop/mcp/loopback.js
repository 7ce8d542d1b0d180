// Loaded before the reference server, which would listen on every interface. It gets a free port on loopback instead.

import { Server } from "node:http";

const { listen } = Server.prototype;

Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => process.send(this.address().port));
};
