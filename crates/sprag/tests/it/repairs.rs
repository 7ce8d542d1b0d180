//! What a provider refuses is repaired or left out, and the turn goes on.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::images::{data_url, images_in, png, sizes_seen, with_eyes};
use crate::model::{Fault, Step, bash, call, messages, read, say};
use crate::world::{Ran, World};

/// Each turn is a new process, so whatever holds in the next one has come from the log.
async fn turn(world: &World, steps: impl IntoIterator<Item = Step>) -> Ran {
    let resume: &[&str] = if world.model.requests().is_empty() { &["run"] } else { &["run", "-c"] };
    let ran = world.sprag(&[resume, &[&world.model.script(steps)]].concat()).await;
    assert_eq!(ran.code, 0, "{ran:?}");
    ran
}

/// The image `N.png` is N pixels wide.
async fn world_with_images() -> World {
    let world = with_eyes(World::new().await);
    (1..9).for_each(|width| world.put(format!("{width}.png"), png(width, 1)));
    world
}

fn look(widths: &[u32]) -> Step {
    widths.iter().map(|width| read(&format!("{width}.png"))).reduce(Step::and).unwrap()
}

fn widths_seen(world: &World) -> Vec<u32> {
    sizes_seen(world).into_iter().map(|(width, _)| width).collect()
}

fn has_width(width: u32) -> impl Fn(&Value) -> bool {
    move |request| images_in(request).iter().any(|image| image.width() == width)
}

fn latest(world: &World) -> Value {
    world.model.requests().pop().unwrap()
}

fn tool<'a>(request: &'a Value, name: &str) -> Option<&'a Value> {
    request["tools"].as_array()?.iter().map(|tool| &tool["function"]).find(|tool| tool["name"] == name)
}

#[tokio::test]
async fn only_the_refused_image_is_left_out_and_the_history_then_only_grows() {
    for (status, message) in
        [(400, "Could not process image"), (400, "Invalid argument"), (500, "Failed to load image")]
    {
        let world = world_with_images().await;
        world.model.refuse(status, message, has_width(3));
        let ran = turn(&world, [look(&[1]), look(&[2, 3, 4])]).await;
        assert!(ran.stderr.contains("Trying again without \"3.png\"") && ran.stderr.contains(message), "{ran:?}");
        let (repaired, refusals) = (latest(&world), world.model.refusals());
        assert!(repaired.to_string().contains(r#"\"3.png\" is left out"#));
        turn(&world, [look(&[5])]).await;
        assert_eq!((widths_seen(&world), world.model.refusals()), (vec![1, 2, 4, 5], refusals));
        assert!(messages(&latest(&world)).starts_with(messages(&repaired)));
    }
}

#[tokio::test]
async fn one_of_several_attachments_can_be_left_out() {
    let world = world_with_images().await;
    world.put("a.pdf", "%PDF-1.4");
    world.model.refuse(400, "The PDF specified was not valid", |request| request.to_string().contains("file_data"));
    let ran = world.sprag(&["run", "-f", "1.png", "-f", "a.pdf", "-f", "2.png", "look"]).await;
    assert_eq!((ran.code, widths_seen(&world)), (0, vec![1, 2]), "{ran:?}");
}

#[tokio::test]
async fn the_oldest_images_make_room_and_can_be_read_again() {
    for (status, message) in [(413, ""), (400, "At most 4 image(s) may be provided in one request.")] {
        let world = world_with_images().await;
        world.model.refuse(status, message, |request| images_in(request).len() > 4);
        turn(&world, [1, 2, 3, 4, 5].map(|width| look(&[width]))).await;
        turn(&world, [look(&[1])]).await;
        assert_eq!((widths_seen(&world), world.model.refusals()), (vec![4, 5, 1], 1));
    }
}

#[tokio::test]
async fn an_image_that_is_too_much_alone_does_not_take_the_others_with_it() {
    let world = world_with_images().await;
    world.model.refuse(413, "", has_width(3));
    turn(&world, [look(&[1, 2]), look(&[3])]).await;
    assert_eq!(widths_seen(&world), [1, 2]);
}

#[tokio::test]
async fn a_history_whose_text_is_too_large_is_compacted() {
    let world = World::new().await;
    world.model.refuse(413, "Request Entity Too Large", |request| request.to_string().len() > 60_000);
    world.model.on("Write the new summary", [say("gist")]);
    for _ in 0..3 {
        let ran = turn(&world, [bash("seq 1000 5000")]).await;
        assert_eq!(ran.stdout, "end\n");
    }
    assert!(world.model.refusals() > 0 && latest(&world).to_string().contains("gist"));
}

/// Puts a proxy before the model that closes, with the body unread, at a request over `limit` bytes.
async fn reset_above(world: &mut World, limit: usize) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let model = world.model.url.split('/').nth(2).unwrap().to_owned();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    world.settings["provider"]["local"]["options"]["baseURL"] = url.into();
    let relay = move |client: tokio::net::TcpStream, model: String| async move {
        let (from_client, mut to_client) = client.into_split();
        let (mut from_model, mut to_model) = tokio::net::TcpStream::connect(model).await.unwrap().into_split();
        let requests = async {
            let mut from_client = BufReader::new(from_client);
            loop {
                let mut head = String::new();
                while !head.ends_with("\r\n\r\n") {
                    from_client.read_line(&mut head).await.ok().filter(|read| *read > 0)?;
                }
                let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let mut body = vec![0; Some(length.unwrap_or(0)).filter(|length| *length <= limit)?];
                from_client.read_exact(&mut body).await.ok()?;
                to_model.write_all(&[head.as_bytes(), &body].concat()).await.ok()?;
            }
        };
        tokio::select! {
            None::<()> = requests => {}
            _ = tokio::io::copy(&mut from_model, &mut to_client) => {}
        }
        // Dropping it would end the stream in good order first.
        to_client.forget();
    };
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, model.clone()));
        }
    });
}

#[tokio::test]
async fn a_large_request_that_is_reset_each_time_is_made_smaller() {
    let mut world = World::new().await;
    reset_above(&mut world, 300_000).await;
    world.settings["provider"]["local"]["models"]["m"] = json!({"limit": {"context": 400_000, "output": 8000}});
    world.model.on("Write the new summary", [say("gist")]);
    for _ in 0..5 {
        turn(&world, [say(&format!("{} ", "x".repeat(1000)).repeat(90))]).await;
    }
    assert!(latest(&world).to_string().contains("gist"));
}

#[tokio::test]
async fn a_session_that_an_older_version_left_with_an_oversized_image_recovers() {
    let world = world_with_images().await;
    turn(&world, [look(&[1, 2, 3])]).await;
    let base64 = |png: Vec<u8>| data_url(&png).split_once(',').unwrap().1.to_owned();
    let database = rusqlite::Connection::open(world.root.join("home/.local/share/sprag/sprag.db")).unwrap();
    let swap = "UPDATE events SET event = replace(event, ?1, ?2) WHERE instr(event, ?1)";
    assert_eq!(database.execute(swap, [base64(png(2, 1)), base64(png(9000, 1))]).unwrap(), 1);
    world.model.refuse(400, "image dimensions exceed max allowed size: 8000 pixels", has_width(9000));
    turn(&world, []).await;
    assert_eq!((widths_seen(&world), world.model.refusals()), (vec![1, 3], 1));
}

#[tokio::test]
async fn a_guess_that_does_not_help_is_bounded_and_taken_back() {
    let world = world_with_images().await;
    world.model.refuse(400, "Something else is wrong", |request| messages(request).len() > 2);
    let failed = world.sprag(&["run", &world.model.script([look(&[1, 2])])]).await;
    assert!(failed.code == 1 && world.model.refusals() == 4, "{failed:?}");
    world.model.refuse(400, "", |_| false);
    turn(&world, []).await;
    assert_eq!(widths_seen(&world), [1, 2]);
}

#[tokio::test]
async fn another_model_is_shown_what_one_refused() {
    let mut world = world_with_images().await;
    world.settings["provider"]["local"]["models"]["other"] = json!({});
    world.model.refuse(404, "No endpoints found that support image input", |it| it["model"] == "m" && has_width(1)(it));
    turn(&world, [look(&[1])]).await;
    assert!(widths_seen(&world).is_empty());
    world.sprag(&["run", "-c", "--model", "local/other", "and you?"]).await;
    assert_eq!(widths_seen(&world), [1]);
}

#[tokio::test]
async fn a_refused_option_stays_out_until_its_value_changes_and_costs_no_retry() {
    let mut world = World::new().await;
    world.settings["provider"]["local"]["models"]["m"]["options"] = json!({"temperature": 3, "top_p": 0.5});
    world.model.refuse(400, "temperature must be at most 2", |request| request["temperature"] == 3);
    let ran = turn(&world, [(0..3).fold(say("done"), |step, _| step.after(Fault::Status(503, 1)))]).await;
    assert!(ran.stdout == "done\n" && ran.stderr.contains("without the field temperature"), "{ran:?}");
    turn(&world, []).await;
    assert_eq!((world.model.refusals(), &latest(&world)["top_p"]), (1, &json!(0.5)));
    world.settings["provider"]["local"]["models"]["m"]["options"]["temperature"] = 1.into();
    turn(&world, []).await;
    assert_eq!(latest(&world)["temperature"], 1);
}

#[tokio::test]
async fn a_server_that_takes_no_limit_on_replies_under_either_name_gets_none() {
    let mut world = World::new().await;
    world.settings["provider"]["local"]["models"]["m"]["limit"] = json!({"context": 100_000, "output": 4000});
    let has_limit = |request: &Value| request.get("max_tokens").or(request.get("max_completion_tokens")).is_some();
    world.model.refuse(400, "max_tokens and max_completion_tokens are not supported", has_limit);
    turn(&world, [bash("true")]).await;
    assert_eq!(world.model.refusals(), 2);
}

#[tokio::test]
async fn a_summary_and_the_doctors_request_are_repaired_too() {
    let world = World::new().await;
    world.model.refuse(422, "stream_options: Extra inputs are not permitted", |it| it.get("stream_options").is_some());
    let id = turn(&world, [bash("seq 500")]).await.stderr.lines().last().unwrap().split(' ').next().unwrap().to_owned();
    world.model.on("Write the new summary", [say("gist")]);
    for command in [&["session", "compact", &id][..], &["doctor", "--online"]] {
        let (before, ran) = (world.model.requests().len(), world.sprag(command).await);
        assert_eq!((ran.code, world.model.requests().len()), (0, before + 1), "{ran:?}");
    }
}

#[tokio::test]
async fn a_tool_gets_a_plain_schema_before_it_is_left_out() {
    let world = crate::mcp::world_with(&["db"]).await;
    let has_required = |request: &Value| tool(request, "read").unwrap()["parameters"].get("required").is_some();
    world.model.refuse(400, "Invalid schema for function 'read': no", has_required);
    turn(&world, [read("README.md")]).await;
    let description = tool(&latest(&world), "read").unwrap()["description"].to_string();
    assert!(description.contains("required") && world.model.results()[0].contains("hello"), "{description}");

    world.model.refuse(400, "Invalid schema for function 'db_big'", |request| tool(request, "db_big").is_some());
    let ran = turn(&world, [call("mcp_call", json!({"name": "db_fail"}))]).await;
    assert!(ran.stderr.contains("without offering \"db_big\""), "{ran:?}");
    turn(&world, []).await;
    let request = latest(&world);
    assert!(messages(&request)[0].to_string().contains("db_big") && tool(&request, "db_fail").is_some());
    assert_eq!(world.model.refusals(), 3);
}

#[tokio::test]
async fn a_model_that_takes_no_tools_fails_instead_of_losing_them() {
    for message in ["m does not support tools", "tools.0: the schema is invalid"] {
        let world = World::new().await;
        world.model.refuse(400, message, |request| request.get("tools").is_some());
        let ran = world.sprag(&["run", "fix it"]).await;
        assert!(ran.code == 1 && world.model.requests().is_empty(), "{ran:?}");
    }
}

#[tokio::test]
async fn roles_alternate_for_a_template_that_demands_it() {
    let world = world_with_images().await;
    world.model.refuse(500, "Jinja Exception: Conversation roles must alternate", |request| {
        let spoken = messages(request).iter().filter(|it| it["role"] != "tool" && it.get("tool_calls").is_none());
        spoken.enumerate().any(|(at, message)| message["role"] != ["user", "assistant"][at % 2])
    });
    turn(&world, [look(&[1, 2])]).await;
    turn(&world, [bash("true")]).await;
    assert_eq!((widths_seen(&world), world.model.refusals()), (vec![1, 2], 2));
    for pair in world.model.requests().windows(2) {
        assert!(messages(&pair[1]).starts_with(messages(&pair[0])));
    }
}

#[tokio::test]
async fn refused_reasoning_stays_out_and_later_reasoning_is_sent() {
    let world = World::new().await;
    world.model.refuse(400, "Corrupted thought signature.", |request| request.to_string().contains("stale-thought"));
    turn(&world, [bash("true").thinking("stale-thought"), bash(":").thinking("fresh-thought")]).await;
    assert!(world.model.refusals() == 1 && latest(&world).to_string().contains("fresh-thought"));
}
