//! Every front end shows the same replies, whatever goes wrong on the way to them.

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};
use sprag_core::Update;

use crate::acp::{Editor, prompt};
use crate::bridge_host::{Bridge, request, user};
use crate::client::text;
use crate::model::{Fault, read, say};
use crate::tmux::{PLACEHOLDER, Tmux};
use crate::world::{World, until};

const REMARK: &str = "Looking.";
const ANSWER: &str = "Do NOT merge: the tests fail.";
const SUMMARY: &str = "A summary.";
/// What the scripted model writes before a fault.
const BROKEN_START: &str = "partial";

#[derive(Clone, Copy, Debug)]
enum FrontEnd {
    Terminal,
    Run,
    Driver,
    DriverThroughOpenCodeApi,
    Acp,
    Bridge,
    NativeApi,
    NativeApiForAll,
    OpenCode2Api,
}

struct Trial {
    world: World,
    prompt: String,
    crashes: bool,
}

async fn all_show_the_same(faults: &[Fault]) {
    use FrontEnd::*;
    let all = [Terminal, Run, Driver, DriverThroughOpenCodeApi, Acp, Bridge, NativeApi, NativeApiForAll, OpenCode2Api];
    let check = async |front_end| {
        let mut world = World::new().await;
        world.settings["provider"]["local"]["models"]["second"] = json!({});
        world.settings["fallback_models"] = json!(["local/second"]);
        world.put("long", "a line that takes room\n".repeat(1000));
        let last = faults.iter().fold(say(ANSWER), |step, fault| step.after(*fault));
        let prompt = world.model.script([say(REMARK).and(read("long")), last]);
        world.model.on("[assistant]", [say(SUMMARY)]);
        world.model.on(SUMMARY, [say(ANSWER)]);
        let trial = Trial { world, prompt, crashes: matches!(faults, [Fault::Hang]) };
        let replies = match front_end {
            Terminal => trial.terminal().await,
            Run => trial.run().await,
            Driver => trial.driver().await,
            DriverThroughOpenCodeApi => trial.attached_driver().await,
            Acp => trial.acp().await,
            Bridge => trial.bridge().await,
            NativeApi => trial.native_api(false).await,
            NativeApiForAll => trial.native_api(true).await,
            OpenCode2Api => trial.opencode2_api().await,
        };
        assert_eq!(replies, [REMARK, ANSWER], "{front_end:?}");
        let has_summary = trial.world.model.requests().iter().any(|request| request.to_string().contains(SUMMARY));
        assert_eq!(has_summary, matches!(faults, [Fault::Overflow]), "{front_end:?}");
    };
    join_all(all.map(check)).await;
}

#[tokio::test]
async fn through_retries() {
    all_show_the_same(&[Fault::Cut, Fault::Status(429, 1)]).await;
}

#[tokio::test]
async fn through_a_fallback() {
    all_show_the_same(&[Fault::Status(503, 1), Fault::Status(503, 1), Fault::Status(503, 1), Fault::Cut]).await;
}

#[tokio::test]
async fn through_a_crash() {
    all_show_the_same(&[Fault::Hang]).await;
}

#[tokio::test]
async fn through_a_compaction() {
    all_show_the_same(&[Fault::Overflow]).await;
}

/// The lines with some of the model's words, without those that are followed by the note that withdraws them.
fn replies_in(lines: &str) -> Vec<String> {
    let mut replies = Vec::new();
    for line in lines.lines().map(str::trim) {
        if line.ends_with(Update::WITHDRAWN) {
            replies.pop();
        } else if [REMARK, "the tests fail", SUMMARY, BROKEN_START].iter().any(|words| line.contains(words)) {
            replies.push(line.to_owned());
        }
    }
    replies
}

/// The driver's JSON lines as the text that it would print.
fn driver_text(stdout: &str) -> String {
    let lines = stdout.lines().map(|line| line.parse::<Value>().unwrap()).filter(|line| line["type"] != "result");
    lines
        .map(|it| if it["type"] == "text" { text(&it["text"]) } else { format!("\n{}\n", text(&it["text"])) })
        .collect()
}

impl Trial {
    async fn reply_hangs(&self) {
        until("the reply hangs", async || (self.world.model.open_streams() == 1).then_some(())).await;
    }

    async fn terminal(&self) -> Vec<String> {
        let tmux = Tmux::chat(&self.world, 100, 40).await;
        tmux.enter(&self.prompt);
        if self.crashes {
            tmux.see(BROKEN_START).await;
            tmux.signal(Signal::KILL);
            tmux.see("Killed").await;
            tmux.enter("clear; sprag");
            tmux.see("Resume it").await;
            tmux.press(&["Enter"]);
        }
        tmux.see(PLACEHOLDER).await;
        let screen = tmux.idle_after(ANSWER).await;
        replies_in(screen.rsplit(&self.prompt).next().unwrap())
    }

    async fn run(&self) -> Vec<String> {
        let tmux = Tmux::open(&self.world, 200, 40);
        tmux.see("shell>").await;
        tmux.enter(&format!("sprag run '{}'", self.prompt));
        if self.crashes {
            tmux.see(BROKEN_START).await;
            tmux.signal(Signal::KILL);
            tmux.see("Killed").await;
            tmux.enter("sprag session resume");
        }
        let screen = tmux.see(" tokens").await;
        // A process that is killed cannot withdraw its last words.
        replies_in(&screen.replace(&format!("{BROKEN_START}Killed"), ""))
    }

    async fn driver(&self) -> Vec<String> {
        let args = ["run", "--via", "sprag", "--format", "json", "--message-id", "msg_1", &self.prompt];
        let mut shown = String::new();
        if self.crashes {
            let mut first = self.world.command(&args).spawn().unwrap();
            self.reply_hangs().await;
            first.start_kill().unwrap();
            shown = driver_text(&crate::world::finish(first).await.stdout);
            shown = shown.trim_end_matches(BROKEN_START).into();
        }
        replies_in(&(shown + &driver_text(&self.world.sprag(&args).await.stdout)))
    }

    async fn attached_driver(&self) -> Vec<String> {
        let mut client = self.world.serve().await;
        let driver = self.world.command(&["run", "--attach", &client.url, "--format", "json", &self.prompt]).spawn();
        let mut _second_server = None;
        if self.crashes {
            self.reply_hangs().await;
            client.server.kill().await.unwrap();
            let port = client.url.rsplit(':').next().unwrap();
            _second_server = Some(self.world.command(&["serve", "--port", port]).spawn().unwrap());
        }
        replies_in(&driver_text(&crate::world::finish(driver.unwrap()).await.stdout))
    }

    async fn acp(&self) -> Vec<String> {
        let mut editor = Editor::in_new_session(&self.world).await;
        editor.send("session/prompt", prompt(&self.prompt)).await;
        if self.crashes {
            self.reply_hangs().await;
            editor.agent.kill().await.unwrap();
            self.world.sprag(&["session", "resume"]).await;
            editor = Editor { session: editor.session, ..Editor::start(&self.world).await };
            editor.send("session/load", json!({"cwd": self.world.repo, "mcpServers": []})).await;
        }
        editor.next().await;
        replies_in(&editor.messages("agent_message_chunk").join("\n"))
    }

    async fn bridge(&self) -> Vec<String> {
        let request = request(&[user(&self.prompt)], json!({"tools": null}));
        let mut bridge = Bridge::start(&self.world);
        if self.crashes {
            bridge.send(&request).await;
            self.reply_hangs().await;
            bridge.process.kill().await.unwrap();
            bridge = Bridge::start(&self.world);
        }
        // The protocol has no notes. A new attempt follows the broken one as a paragraph of its own.
        replies_in(&bridge.chat(&request).await.text().replace(&format!("{BROKEN_START}\n\n"), ""))
    }

    async fn native_api(&self, of_all_sessions: bool) -> Vec<String> {
        let mut client = self.world.serve().await;
        let session = client.asking_session().await;
        let path = if of_all_sessions { "/updates".into() } else { format!("{session}/updates") };
        let mut stream = client.events(&path).await;
        client.send(&session, &self.prompt).await;
        let mut updates = Vec::new();
        if self.crashes {
            while updates.last().is_none_or(|update: &Value| update["text"] != BROKEN_START) {
                updates.push(stream.next().await);
            }
            client = self.world.restart(client).await;
            stream = client.events(&format!("{path}?after={}", stream.last_id.unwrap())).await;
        }
        updates.extend(stream.through("turn_finished").await);
        let mut steps = serde_json::Map::new();
        for update in &updates {
            let before = update["step_id"].as_str().and_then(|step| steps.get(step)).map(text).unwrap_or_default();
            match update["type"].as_str().unwrap() {
                "step_started" | "text_withdrawn" => steps.insert(text(&update["step_id"]), "".into()),
                "text" => steps.insert(text(&update["step_id"]), (before + &text(&update["text"])).into()),
                _ => None,
            };
        }
        steps.values().map(text).filter(|text| !text.is_empty()).collect()
    }

    /// Its clients resume no stream. They fetch the history again, and add what they hear to that.
    async fn opencode2_api(&self) -> Vec<String> {
        let mut client = self.world.serve().await;
        let session = format!("/api/session/{}", text(&client.post("/api/session", json!({})).await["data"]["id"]));
        let mut stream = client.events("/api/event").await;
        client.post(&format!("{session}/prompt"), json!({"text": self.prompt})).await;
        if self.crashes {
            while stream.next().await["data"]["delta"] != BROKEN_START {}
            client = self.world.restart(client).await;
        }
        client.post(&format!("{}/wait", session.replace("/api", "/api/experimental")), json!({})).await;
        let history = client.get(&format!("{session}/message?order=asc&type=assistant")).await;
        let parts = history["data"].as_array().unwrap().iter().flat_map(|it| it["content"].as_array().unwrap());
        // Clients draw no empty text.
        let texts = parts.filter(|part| part["type"] == "text" && part["text"] != "");
        let stored: Vec<_> = texts.map(|part| text(&part["text"])).collect();
        if !self.crashes {
            let mut heard = Vec::new();
            for event in stream.through("session.execution.succeeded").await {
                match event["type"].as_str().unwrap() {
                    "session.text.started" => heard.push(String::new()),
                    "session.text.delta" => *heard.last_mut().unwrap() += &text(&event["data"]["delta"]),
                    "session.text.ended" => *heard.last_mut().unwrap() = text(&event["data"]["text"]),
                    _ => {}
                }
            }
            heard.retain(|text| !text.is_empty());
            assert_eq!(heard, stored);
        }
        stored
    }
}
