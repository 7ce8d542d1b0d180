// A session's messages, as a client builds them from events.

export function historyFrom(events, sessionID) {
  let messages = [];
  const inbox = new Map();
  for (const { id, type, created, data } of structuredClone(events.filter((it) => it.data.sessionID === sessionID))) {
    const add = (message) => messages.push({ id: id.replace("evt_", "msg_"), time: { created }, ...message });
    const last = (kind) => messages.findLast((it) => it.type === kind);
    const step = messages.find((it) => it.id === data.assistantMessageID);
    const [, subject, verb] = type.match(/^(?:session\.)?(.*)\.(\w+)$/);
    const part = step?.content.findLast((it) => it.type === subject || (data.id && it.id === data.id));
    const { error, metadata, content, reason, cost, tokens } = data;

    if (type === "session.inbox.enqueued") inbox.set(data.inboxID, data.item);
    if (type === "session.inbox.delivered") {
      const item = inbox.get(data.inboxID);
      if (item.type !== "compaction") add({ id: data.inboxID, type: item.type, ...item.payload });
    }
    if (type === "session.synthetic")
      add({ type: "synthetic", text: data.text, description: data.description, metadata });
    if (type === "session.revert.committed") messages = messages.filter((it) => it.id < data.to);
    if (subject === "execution" && verb !== "started") add({ type: "idle", outcome: verb, error });

    if (type === "session.step.started" && !step) {
      add({ id: data.assistantMessageID, type: "assistant", agent: data.agent, model: data.model, content: [] });
    }
    if (type === "session.step.ended" || type === "session.step.failed") {
      Object.assign(step, { finish: data.finish ?? "error", error, cost, tokens });
    }
    if (subject === "text" || subject === "reasoning") {
      if (verb === "started") step.content.push({ type: subject, text: "" });
      else part.text = verb === "delta" ? part.text + data.delta : data.text;
    }

    if (type === "session.tool.input.started")
      step.content.push({ type: "tool", id: data.id, name: data.name, time: { created } });
    if (type === "session.tool.called") part.state = { status: "running", input: data.input, metadata: {} };
    if (type === "session.tool.success") Object.assign(part.state, { status: "completed", content, metadata });
    if (type === "session.tool.failed") Object.assign(part.state, { status: "error", content, metadata, error });

    if (type === "session.shell.started")
      add({ type: "shell", shellID: data.shell.id, command: data.shell.command, status: "running" });
    if (type === "session.shell.ended")
      Object.assign(last("shell"), { status: data.shell.status, exit: data.shell.exit, output: data.output });

    if (type === "session.compaction.started")
      add({ type: "compaction", reason, ...(data.inputID && { id: data.inputID }) });
    if (type === "session.compaction.failed") Object.assign(last("compaction"), { status: "failed", error });
    if (type === "session.compaction.ended") {
      Object.assign(last("compaction"), { status: "completed", summary: data.text, model: data.model, cost, tokens });
    }
  }
  return messages;
}

/** Without times, and without the empty text and reasoning that clients do not draw. */
export function drawn(messages) {
  const simplify = (key, value) => {
    if (key === "time") return undefined;
    return key === "content" && Array.isArray(value) ? value.filter((it) => it.text !== "") : value;
  };
  return JSON.parse(JSON.stringify(messages, simplify));
}
