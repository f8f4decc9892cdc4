//! Real test runners in the sandbox, each with a test that serves and calls localhost.

use super::*;

async fn passes(files: &[(&str, &str)], script: &str, expected: &str) {
    let project = Project::new();
    for (name, content) in files {
        project.put(name, content);
    }
    let text = project.agent().ok("bash", command(script)).await;
    assert!(text.contains(expected), "{text}");
}

#[needs(namespaces)]
#[tokio::test]
async fn cargo_test_passes_in_the_sandbox() {
    let manifest = "[package]\nname = 'scratch'\nedition = '2024'\n[lib]\ndoctest = false";
    let test = r#"#[test] fn serves() {
        let server = std::net::TcpListener::bind("localhost:0").unwrap();
        std::net::TcpStream::connect(server.local_addr().unwrap()).unwrap();
    }"#;
    let files = [("Cargo.toml", manifest), ("src/lib.rs", test)];
    passes(&files, "cargo test --target-dir target", "1 passed").await;
}

#[needs(namespaces, pytest)]
#[tokio::test]
async fn pytest_passes_in_the_sandbox() {
    let test = "import multiprocessing, os, socket
def test_serves(tmp_path):
    (tmp_path / 'file').write_text('text')
    multiprocessing.Lock(), os.openpty()
    server = socket.create_server(('localhost', 0))
    socket.create_connection(server.getsockname())";
    let files = [("test_it.py", test)];
    passes(&files, "python3 -m pytest", "1 passed").await;
}

#[needs(namespaces, npm)]
#[tokio::test]
async fn npm_test_passes_in_the_sandbox() {
    let test = "const server = require('http').createServer((_, reply) => reply.end('served'));
    server.listen(0, '127.0.0.1', async () => {
        const reply = await fetch(`http://127.0.0.1:${server.address().port}`);
        console.log(await reply.text());
        process.exit();
    });";
    let files = [("package.json", r#"{"scripts": {"test": "node it.js"}}"#), ("it.js", test)];
    passes(&files, "npm test --no-update-notifier", "served").await;
}
