//! `rankwise serve`, as a real process.
#![cfg(target_os = "linux")]

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

const RANKWISE: &str = env!("CARGO_BIN_EXE_rankwise");

/// Serves `site`, beside which lies a file that must stay private.
struct Server {
    child: Child,
    address: String,
    home: TempDir,
}

impl Server {
    fn start() -> Self {
        let home = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("outside/index.html", "private"),
            ("site/.env", "private"),
            ("site/index.html", "front page"),
            ("site/a b/app.wasm", "module"),
            ("site/deep/page.js", "script"),
        ] {
            let file = home.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }
        for (link, target) in [
            ("site/out", "../outside"),
            ("site/deep/index.html", "../../outside/index.html"),
            ("site/alias.js", "deep/page.js"),
        ] {
            symlink(target, home.path().join(link)).unwrap();
        }
        let mut command = Command::new(RANKWISE);
        command.args(["serve", "site", "--port", "0"]).current_dir(&home).stdout(Stdio::piped());
        let (mut child, mut line) = (command.spawn().unwrap(), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let address = line.strip_prefix("Serving site at http://").expect(&line);
        Self { child, address: address.trim_end_matches(['/', '\n']).into(), home }
    }

    fn get(&self, host: &str, path: &str) -> String {
        let (mut stream, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn files_come_with_their_types_and_the_two_headers() {
    let server = Server::start();
    assert!(server.address.starts_with("127.0.0.1:"));
    for (path, kind, body) in [
        ("/?ranks=2", "text/html", "front page"),
        ("/a%20b/app.wasm", "application/wasm", "module"),
        ("/alias.js", "text/javascript", "script"),
    ] {
        let answer = server.get("LocalHost:80", path);
        assert!(answer.starts_with("HTTP/1.1 200") && answer.ends_with(body), "{answer}");
        assert!(answer.contains(&format!("content-type: {kind}")), "{answer}");
        assert!(answer.contains("cross-origin-opener-policy: same-origin\r\n"), "{answer}");
        assert!(answer.contains("cross-origin-embedder-policy: require-corp\r\n"), "{answer}");
    }
    assert!(server.get(&server.address, "/missing").starts_with("HTTP/1.1 404"));
}

#[test]
fn nothing_outside_the_folder_or_hidden_in_it_is_served() {
    let server = Server::start();
    let absolute = format!("/{}/outside/index.html", server.home.path().display());
    for path in [
        "/../outside/index.html",
        "/%2e%2e/outside/index.html",
        "/deep/..%2f..%2foutside/index.html",
        "/out/index.html",
        "/out/",
        "/deep/",
        "/.env",
        "/%2Eenv",
        &absolute,
    ] {
        let answer = server.get(&server.address, path);
        assert!(answer.starts_with("HTTP/1.1 40") && !answer.contains("private"), "{answer}");
    }
    assert!(server.get("other.example", "/").starts_with("HTTP/1.1 403"));
}

#[test]
fn a_bad_folder_or_a_taken_port_is_named() {
    let server = Server::start();
    let port = server.address.split_once(':').unwrap().1;
    for (args, text) in [
        (&["nowhere"][..], "cannot serve nowhere"),
        (&["site/index.html"], "it is not a folder"),
        (&["site", "--port", port], "choose another with --port"),
    ] {
        let mut command = Command::new(RANKWISE);
        let output = command.arg("serve").args(args).current_dir(&server.home).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains(text), "{output:?}");
    }
}
