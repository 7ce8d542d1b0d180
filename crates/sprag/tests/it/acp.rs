//! `sprag acp` behind an editor, and the driver with ACP agents.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use sprag_driver::{Driver, Task, Trust};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};
use tokio_util::sync::CancellationToken;

use crate::gated::Gated;
use crate::model::{Fault, bash, call, edit, read, say, write};
use crate::world::{API_KEY, PATIENCE, World, finish, signal};

const COUNT: &str = "echo x >> count";
const ENDLESS: &str = "echo x >> count; echo $$ > command; sleep 600";
/// It asks for a longer wait than a first retry usually gets.
const OUTAGE: Fault = Fault::Status(503, 2000);

pub(crate) struct Editor {
    pub(crate) agent: Child,
    pub(crate) lines: Lines<BufReader<ChildStdout>>,
    pub(crate) session: Value,
    pub(crate) updates: Vec<Value>,
}

impl Editor {
    pub(crate) async fn start(world: &World) -> Self {
        let mut agent = world.command(&["acp"]).stdin(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(agent.stdout.take().unwrap()).lines();
        let mut editor = Self { agent, lines, session: Value::Null, updates: Vec::new() };
        editor.request("initialize", json!({"protocolVersion": 1})).await;
        editor
    }

    pub(crate) async fn in_new_session(world: &World) -> Self {
        let mut editor = Self::start(world).await;
        let made = editor.request("session/new", json!({"cwd": world.repo, "mcpServers": []})).await;
        editor.session = made["result"]["sessionId"].clone();
        editor
    }

    pub(crate) async fn write(&mut self, line: &str) {
        self.agent.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    pub(crate) async fn send(&mut self, method: &str, mut params: Value) {
        params["sessionId"] = self.session.clone();
        let mut message = json!({"jsonrpc": "2.0", "method": method, "params": params});
        if method != "session/cancel" {
            message["id"] = method.into();
        }
        self.write(&message.to_string()).await;
    }

    /// The next response, or request for permission.
    pub(crate) async fn next(&mut self) -> Value {
        loop {
            let line = tokio::time::timeout(PATIENCE, self.lines.next_line()).await.unwrap().unwrap().unwrap();
            let message: Value = serde_json::from_str(&line).unwrap();
            if message.get("id").is_some() {
                return message;
            }
            self.updates.push(message["params"]["update"].clone());
        }
    }

    async fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params).await;
        self.next().await
    }

    async fn prompt(&mut self, text: &str) -> Value {
        self.request("session/prompt", prompt(text)).await
    }

    async fn choose(&mut self, request: &Value, option: &str) -> Value {
        let result = json!({"outcome": {"outcome": "selected", "optionId": option}});
        self.write(&json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string()).await;
        self.next().await
    }

    fn all(&self, kind: &str) -> Vec<&Value> {
        self.updates.iter().filter(|update| update["sessionUpdate"] == kind).collect()
    }

    /// The chunks of one kind, joined into messages by their ids.
    pub(crate) fn messages(&self, kind: &str) -> Vec<String> {
        let chunks = self.all(kind);
        let join =
            |chunks: &[&Value]| chunks.iter().filter_map(|it| it["content"]["text"].as_str()).collect::<String>();
        chunks.chunk_by(|a, b| a["messageId"] == b["messageId"]).map(join).collect()
    }

    fn last_update_of(&self, call: &Value) -> &Value {
        self.updates.iter().rfind(|update| update["toolCallId"] == call["toolCallId"]).unwrap()
    }
}

pub(crate) fn prompt(text: &str) -> Value {
    json!({"prompt": [{"type": "text", "text": text}]})
}

fn stop(response: &Value) -> &str {
    response["result"]["stopReason"].as_str().unwrap_or_else(|| panic!("{response}"))
}

#[tokio::test]
async fn each_answer_has_the_usage_of_its_own_turn_with_its_subagents() {
    let world = World::new().await;
    let mut editor = Editor::in_new_session(&world).await;
    let job = json!({"description": "job", "subagent_type": "general", "prompt": world.model.script([])});
    for (steps, requests) in [(vec![call("task", job)], 3), (vec![], 1)] {
        let usage = editor.prompt(&world.model.script(steps)).await["result"]["usage"].take();
        let counts = ["inputTokens", "outputTokens", "totalTokens"].map(|key| usage[key].as_u64());
        assert_eq!(counts, [10, 2, 12].map(|each| Some(each * requests)), "{usage}");
    }
}

#[tokio::test]
async fn an_editor_without_a_key_is_told_to_log_in_and_goes_on_once_one_is_stored() {
    let mut world = World::new().await;
    // A provider with an address of its own needs no key, so this keeps any request by mistake on loopback.
    world.env.push(("HTTPS_PROXY", world.model.url.trim_end_matches("/v1").into()));
    let new = json!({"cwd": world.repo, "mcpServers": []});
    for (settings, code) in
        [(json!({}), -32000), (json!({"model": "groq/m"}), -32000), (json!({"model": "no/m"}), -32603)]
    {
        world.settings = settings;
        let refused = Editor::start(&world).await.request("session/new", new.clone()).await;
        assert_eq!(refused["error"]["code"], code, "{refused}");
    }

    world.settings = json!({"model": "groq/m"});
    let mut editor = Editor::start(&world).await;
    let mut method = async |client: Value| {
        let hello = editor.request("initialize", json!({"protocolVersion": 1, "clientCapabilities": client})).await;
        hello["result"]["authMethods"][0].clone()
    };
    assert!(method(json!({})).await["description"].as_str().unwrap().contains("sprag auth login"));
    let old = method(json!({"_meta": {"terminal-auth": true}})).await;
    assert_eq!(old["_meta"]["terminal-auth"]["args"], json!(["auth", "login"]));
    let terminal = method(json!({"auth": {"terminal": true}})).await;
    assert_eq!([&terminal["type"], &terminal["args"]], [&json!("terminal"), &json!(["--login"])]);
    let [ours, usual] = [world.sprag(&["acp", "--login"]).await, world.sprag(&["auth", "login"]).await];
    assert_eq!((ours.code, ours.stderr), (usual.code, usual.stderr));

    let mut login = world.command(&["auth", "login", "groq"]).stdin(Stdio::piped()).spawn().unwrap();
    login.stdin.take().unwrap().write_all(API_KEY.as_bytes()).await.unwrap();
    assert_eq!(finish(login).await.code, 0);
    assert_eq!(editor.request("authenticate", json!({"methodId": "other"})).await["error"]["code"], -32602);
    assert_eq!(editor.request("authenticate", json!({"methodId": terminal["id"]})).await["result"], json!({}));
    editor.session = editor.request("session/new", new).await["result"]["sessionId"].take();
    assert!(editor.session.is_string());

    world.sprag(&["auth", "logout", "groq"]).await;
    assert_eq!(editor.prompt("hello").await["error"]["code"], -32000);
}

#[tokio::test]
async fn withdrawn_text_is_marked_and_is_gone_from_the_history() {
    let world = World::new().await;
    let mut editor = Editor::in_new_session(&world).await;
    let task = world.model.script([say("the whole answer").after(Fault::Cut)]);
    assert_eq!(stop(&editor.prompt(&task).await), "end_turn");
    let said = editor.messages("agent_message_chunk");
    assert!(said.len() == 4 && said[1].contains("is withdrawn") && said[2].contains("again"), "{said:?}");
    assert_eq!([&said[0], &said[3]], ["partial", "the whole answer"]);

    let mut later = Editor { session: editor.session.clone(), ..Editor::start(&world).await };
    later.request("session/load", json!({"cwd": world.repo, "mcpServers": []})).await;
    assert_eq!(later.messages("user_message_chunk"), [task]);
    assert_eq!(later.messages("agent_message_chunk"), ["the whole answer"]);
}

#[tokio::test]
async fn a_subagents_request_reaches_the_editor_and_so_does_its_result() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"edit": "ask"});
    let mut editor = Editor::in_new_session(&world).await;
    let job = world.model.script([write("a", "1"), write("b", "2")]);
    let task = call("task", json!({"description": "job", "subagent_type": "general", "prompt": job}));
    let first = editor.prompt(&world.model.script([task])).await;
    assert_eq!(first["params"]["toolCall"]["content"][0]["newText"], "1");
    let second = editor.choose(&first, "once").await;
    assert_eq!(stop(&editor.choose(&second, "reject").await), "end_turn");
    assert_eq!((world.file("a").as_deref(), world.file("b")), (Some("1"), None));
    let statuses = [first, second].map(|asked| editor.last_update_of(&asked["params"]["toolCall"])["status"].clone());
    assert_eq!(statuses, ["completed", "failed"]);
}

#[tokio::test]
async fn always_settles_later_requests_and_a_stale_approval_changes_nothing() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"edit": "ask", "bash": "ask"});
    let mut editor = Editor::in_new_session(&world).await;
    let steps = [bash("touch a"), bash("touch b"), read("README.md"), edit("README.md", "hello", "bye")];
    let asked = editor.prompt(&world.model.script(steps)).await;
    let asked = editor.choose(&asked, "always").await;
    assert!(world.file("b").is_some() && asked["params"]["toolCall"]["kind"] == "edit", "{asked}");
    world.put("README.md", "hello, mine\n");
    assert_eq!(stop(&editor.choose(&asked, "once").await), "end_turn");
    assert_eq!(world.file("README.md").unwrap(), "hello, mine\n");
}

#[tokio::test]
async fn a_diff_hides_keys_and_names_a_binary_file() {
    let world = World::new().await;
    world.put(".env", format!("KEY={API_KEY}\n"));
    let mut editor = Editor::in_new_session(&world).await;
    editor.prompt(&world.model.script([bash("echo MORE=1 >> .env"), bash(r"printf 'a\0b' > blob")])).await;
    let told = json!(editor.updates).to_string();
    assert!(told.contains(r#""oldText":"KEY="#) && told.contains("Binary files") && !told.contains(API_KEY), "{told}");
}

#[tokio::test]
async fn a_cancel_ends_a_command_or_a_request_and_spares_the_next_prompt() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"edit": "ask"});
    let mut editor = Editor::in_new_session(&world).await;
    editor.send("session/prompt", prompt(&world.model.script([bash(ENDLESS)]))).await;
    world.wait_for_file("command").await;
    assert_eq!(stop(&editor.request("session/cancel", json!({})).await), "cancelled");
    world.wait_for_death("command").await;

    let asked = editor.prompt(&world.model.script([write("a", "x")])).await;
    assert_eq!(stop(&editor.request("session/cancel", json!({})).await), "cancelled");
    assert_eq!(editor.last_update_of(&asked["params"]["toolCall"])["status"], "failed");

    editor.send("session/prompt", prompt(&world.model.script([say("never").after(Fault::Hang)]))).await;
    assert_eq!(stop(&editor.request("session/cancel", json!({})).await), "cancelled");
    assert_eq!(stop(&editor.prompt(&world.model.script([])).await), "end_turn");
}

#[tokio::test]
async fn closing_stdin_or_a_signal_ends_the_turn_and_the_agent() {
    for by_signal in [false, true] {
        let world = World::new().await;
        let mut editor = Editor::in_new_session(&world).await;
        editor.send("session/prompt", prompt(&world.model.script([bash(ENDLESS)]))).await;
        world.wait_for_file("command").await;
        if by_signal {
            signal(&editor.agent, Signal::TERM);
        } else {
            editor.agent.stdin = None;
        }
        assert_eq!(stop(&editor.next().await), "cancelled");
        let ran = finish(editor.agent).await;
        assert_eq!((ran.code, &*ran.stderr), (0, ""));
        world.wait_for_death("command").await;
        assert_eq!(world.sprag(&["session", "resume"]).await.stdout == "end\n", by_signal);
    }
}

#[tokio::test]
async fn a_failure_is_an_error_and_a_limit_is_a_stop_reason() {
    let mut world = World::new().await;
    world.settings["agent"] = json!({"build": {"steps": 1}});
    let mut editor = Editor::in_new_session(&world).await;
    let away_for_a_day = Fault::Status(503, 86_400_000);
    let error = &editor.prompt(&world.model.script([say("never").after(away_for_a_day)])).await["error"];
    assert!(error["message"].as_str().unwrap().contains("scripted fault") && error["data"]["retryable"] == true);
    let response = editor.prompt(&world.model.script([say("never").after(Fault::Status(401, 0))])).await;
    assert_eq!(response["error"]["code"], -32000);
    let response = editor.prompt(&world.model.script([read("README.md"), read(".")])).await;
    assert_eq!(stop(&response), "max_turn_requests");
}

#[tokio::test]
async fn a_bad_request_costs_one_clear_error() {
    let world = World::new().await;
    let mut editor = Editor::in_new_session(&world).await;
    editor.write("not json").await;
    assert_eq!(editor.next().await["error"]["code"], -32700);
    let audio = json!({"type": "audio", "data": "", "mimeType": "audio/wav"});
    for (method, params, words) in [
        ("session/new", json!({"cwd": "relative", "mcpServers": []}), "absolute path"),
        ("session/load", json!({"cwd": world.root, "mcpServers": []}), "open it there"),
        ("session/prompt", prompt(" "), "is empty"),
        ("session/prompt", json!({"prompt": [audio]}), "audio"),
        ("session/set_mode", json!({"modeId": "wild"}), "use build or plan"),
        ("session/set_config_option", json!({"configId": "model", "value": "nobody/m"}), "nobody"),
        ("session/set_config_option", json!({"configId": "effort", "value": "vast"}), "no variant vast"),
        ("session/fly", json!({}), "not found"),
    ] {
        let response = editor.request(method, params).await;
        assert!(response["error"]["message"].as_str().is_some_and(|it| it.contains(words)), "{method}: {response}");
    }
    assert_eq!(stop(&editor.prompt("/usr/bin is no command").await), "end_turn");
    editor.request("session/close", json!({})).await;
    assert!(editor.prompt("hello").await["error"]["message"].as_str().unwrap().contains("load it first"));
}

#[tokio::test]
async fn a_summary_is_not_shown_as_an_answer() {
    let world = World::new().await;
    let mut editor = Editor::in_new_session(&world).await;
    editor.prompt(&world.model.script([say(&"many words ".repeat(500))])).await;
    editor.prompt(&world.model.script([say("more")])).await;
    editor.updates.clear();
    assert_eq!(stop(&editor.prompt("/compact").await), "end_turn");
    assert_eq!(editor.messages("agent_message_chunk").concat().trim(), "> Compacted the history.");
}

/// `sprag acp` behind a launcher that prints a banner, and leaves its process id in the file `agent`.
fn via(world: &World) -> String {
    let script = format!(
        "echo starting\necho $$ > {:?}\nSPRAG_CONFIG={:?} exec {:?} acp\n",
        world.root.join("agent"),
        world.impatient_settings(),
        env!("CARGO_BIN_EXE_sprag")
    );
    world.put("../the agent.sh", script);
    format!("acp:sh {:?}", world.root.join("the agent.sh"))
}

#[tokio::test]
async fn the_driver_gets_a_checked_answer_from_the_model_that_it_names() {
    let mut world = World::new().await;
    world.settings["provider"]["local"]["models"]["big"] = json!({});
    world.put("schema.json", r#"{"type": "object", "required": ["n"]}"#);
    let task = world.model.script([say("Let me count.").and(bash(COUNT)), say(r#"{"n": 1}"#).after(Fault::Cut)]);
    let ran = world.sprag(&["run", "--via", &via(&world), "--schema=schema.json", "-m", "local/big", &task]).await;
    assert_eq!((ran.code, ran.stdout.trim()), (0, r#"{"n":1}"#), "{ran:?}");
    let request = &world.model.requests()[0];
    assert!(request["model"] == "big" && request["messages"].to_string().contains("JSON Schema"), "{request}");
    assert!(ran.stderr.contains(COUNT), "{ran:?}");
    world.wait_for_death("../agent").await;
}

#[tokio::test]
async fn the_driver_approves_only_with_auto_and_never_outside_the_folder() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"edit": "ask"});
    let task = world.model.script([write("a", "x"), write("../outside", "x")]);
    let ran = world.sprag(&["run", "--via", &via(&world), &task]).await;
    assert!(ran.code == 0 && world.file("a").is_none() && ran.stderr.contains("Refused write a"), "{ran:?}");
    let ran = world.sprag(&["run", "--via", &via(&world), "--auto", &task]).await;
    assert!(world.file("a").is_some() && world.file("../outside").is_none(), "{ran:?}");
}

#[tokio::test]
async fn the_driver_asks_again_only_when_no_tool_ran() {
    let world = World::new().await;
    let task = world.model.script([say("second try").after(OUTAGE)]);
    let ran = world.sprag(&["run", "--via", &format!("acp:false,{}", via(&world)), &task]).await;
    assert_eq!((ran.code, &*ran.stdout), (0, "second try\n"), "{ran:?}");
    assert!(ran.stderr.contains("Trying again in 2.0 s"), "{ran:?}");

    let task = world.model.script([bash(COUNT), say("never").after(OUTAGE)]);
    let ran = world.sprag(&["run", "--via", &format!("{},sprag", via(&world)), &task]).await;
    assert!(ran.code == 4 && ran.stderr.contains("already ran tools"), "{ran:?}");
    assert_eq!(world.file("count").unwrap(), "x\n");
}

#[tokio::test]
async fn an_agent_that_dies_in_its_turn_proves_nothing() {
    let world = World::new().await;
    let task = world.model.script([say("never").after(Fault::Hang)]);
    let driver = world.command(&["run", "--via", &via(&world), &task]).spawn().unwrap();
    crate::world::until("the model is asked", async || world.model.requests().pop()).await;
    let pid = world.wait_for_file("../agent").await.trim().parse().unwrap();
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    let ran = finish(driver).await;
    assert!(ran.code == 4 && ran.stderr.contains("could not verify"), "{ran:?}");
}

#[tokio::test]
async fn an_agent_and_its_command_end_with_the_driver() {
    for (how, code) in [(Signal::INT, 130), (Signal::KILL, -1)] {
        let world = World::new().await;
        let task = world.model.script([bash(ENDLESS)]);
        let driver = world.command(&["run", "--via", &via(&world), &task]).spawn().unwrap();
        world.wait_for_file("command").await;
        signal(&driver, how);
        assert_eq!(finish(driver).await.code, code);
        world.wait_for_death("../agent").await;
        world.wait_for_death("command").await;
    }
}

#[tokio::test]
async fn an_agent_is_not_started_on_work_that_could_steer_it() {
    let world = World::new().await;
    for path in ["sub/AGENTS.md", "GEMINI.md", ".codex/config.toml", "sprag.json", "tools/agent.sh"] {
        let task = Task {
            trust: Some(Trust { folder: world.repo.clone(), differing: vec!["src/main.rs".into(), path.into()] }),
            ..world.task([])
        };
        let env = world.env.iter().map(|(name, value)| (*name, &**value)).collect();
        let mut driver = Driver::new(env, vec!["acp:sh ./tools/agent.sh".parse().unwrap()]);
        let failure = driver.run(&task, &mut |_| {}, &CancellationToken::new()).await.unwrap_err();
        assert!(failure.message.starts_with(&format!("{path} differs from the trusted copy")), "{failure}");
    }
}

#[tokio::test]
async fn the_gate_takes_an_acp_agent() {
    let gated = Gated::new(json!({"agent": format!("acp:{:?} acp", env!("CARGO_BIN_EXE_sprag"))})).await;
    gated.trust().await;
    gated.model.on("JSON Schema", [say(r#"{"summary": "fine", "findings": [], "command": "sh check.sh"}"#)]);
    gated.put("check.sh", "test -f src/new.rs\n");
    gated.change("src/new.rs", "new\n");
    gated.push().await;
    gated.reach("passed").await;
    assert!(!gated.asked(crate::gated::REVIEW).is_empty());
}
