//! `rankwise serve`: a folder on loopback, with the headers that let its pages share memory.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;
use tower_http::services::ServeDir;

const HEADERS: [(&str, &str); 3] = [
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-embedder-policy", "require-corp"),
    // A reload then always shows the latest build.
    ("cache-control", "no-store"),
];

/// Serves a folder on this machine only, with the headers that Rankwise needs in a browser
#[derive(clap::Args)]
pub struct Args {
    /// The folder with the page
    #[arg(default_value = ".")]
    folder: PathBuf,

    /// The port; 0 takes any that is free
    #[arg(short, long, default_value = "8000")]
    port: u16,
}

pub fn main(Args { folder, port }: &Args) -> Result<u8> {
    let refusal = || format!("cannot serve {}", folder.display());
    let root: Arc<Path> = folder.canonicalize().with_context(refusal)?.into();
    ensure!(root.is_dir(), "{}: it is not a folder", refusal());
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, *port))
        .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    crate::write_lines([format!("Serving {} at http://{address}/", folder.display())])?;

    let files = Router::new().fallback_service(ServeDir::new(&root));
    let site = files.layer(from_fn_with_state(root, answer));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        axum::serve(tokio::net::TcpListener::from_std(listener)?, site).await
    })?;
    Ok(0)
}

async fn answer(State(root): State<Arc<Path>>, request: Request, files: Next) -> Response {
    let mut response = match objection(&root, &request) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => files.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Why a request is refused, beyond the checks that `ServeDir` makes of its path.
fn objection(root: &Path, request: &Request) -> Option<&'static str> {
    // Another site can make its own name lead to loopback, and then read what is served there.
    let host = request.headers().get(header::HOST).map(HeaderValue::as_bytes);
    let host = host.and_then(|host| Authority::try_from(host).ok());
    let is_local = |name: &str| name == "127.0.0.1" || name.eq_ignore_ascii_case("localhost");
    if !host.is_some_and(|host| is_local(host.host())) {
        return Some("only 127.0.0.1 and localhost are served\n");
    }
    let path = percent_decode_str(request.uri().path()).decode_utf8_lossy();
    if path.split(['/', '\\']).any(|name| name.starts_with('.')) {
        return Some("names that start with a dot are not served\n");
    }
    let file = root.join(path.trim_start_matches('/'));
    let escapes = |file: PathBuf| file.canonicalize().is_ok_and(|real| !real.starts_with(root));
    (escapes(file.join("index.html")) || escapes(file))
        .then_some("links that lead out of the folder are not followed\n")
}
