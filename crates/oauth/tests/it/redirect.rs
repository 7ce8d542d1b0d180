use sprag_config::Environment;
use sprag_oauth::{Redirect, RedirectError};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use url::Url;

/// Returns the status.
async fn visit(uri: &Url, query: &str) -> String {
    let mut socket = TcpStream::connect(("127.0.0.1", uri.port().unwrap())).await.unwrap();
    let request = format!("GET {}?{query} HTTP/1.1\r\nhost: x\r\nconnection: close\r\n\r\n", uri.path());
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut page = String::new();
    socket.read_to_string(&mut page).await.unwrap();
    page.split(' ').nth(1).unwrap().into()
}

async fn receive(authorization: &str, queries: &[&str]) -> (Result<Url, RedirectError>, Vec<String>) {
    let redirect = Redirect::listen(0, "/back").await.unwrap();
    let (uri, authorization, env) = (redirect.uri().clone(), authorization.parse().unwrap(), Environment::default());
    let browse = async {
        let mut statuses = Vec::new();
        for query in queries {
            statuses.push(visit(&uri, query).await);
        }
        statuses
    };
    tokio::join!(redirect.receive(&authorization, &env, &|_| {}), browse)
}

#[tokio::test]
async fn only_an_answer_with_the_right_state_ends_the_wait() {
    let queries = ["", "code=planted&state=other", "error=no", "state=s", "code=c&state=s&iss=i"];
    let (answer, statuses) = receive("https://issuer.test/?state=s", &queries).await;
    let answer = answer.unwrap();
    assert_eq!((answer.path(), answer.query()), ("/back", Some("code=c&state=s&iss=i")));
    assert_eq!(statuses, ["400", "400", "400", "400", "200"]);
}

#[tokio::test]
async fn a_refusal_is_told_without_its_control_characters() {
    let (answer, _) = receive("https://issuer.test/?state=s", &["error=denied&error_description=No%1B.&state=s"]).await;
    assert_eq!(answer.unwrap_err().to_string(), "the log-in was refused: No. (denied)");
}

#[tokio::test]
async fn only_a_web_page_is_opened() {
    assert!(matches!(receive("file:///etc/passwd", &[]).await.0, Err(RedirectError::NotWeb)));
}
