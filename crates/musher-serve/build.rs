//! Lists the manual's pages for the MCP server, so that a new page needs no registering.

use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    let docs = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../../docs");
    println!("cargo::rerun-if-changed=../../docs");
    let mut pages = Vec::new();
    for folder in [".", "guides", "reference"] {
        for entry in fs::read_dir(docs.join(folder))? {
            let file = entry?.file_name();
            if let Some(name) = file.to_str().and_then(|it| it.strip_suffix(".md")) {
                let path = format!("/../../docs/{folder}/{name}.md");
                pages.push(format!(
                    "({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?})))"
                ));
            }
        }
    }
    pages.sort();
    let list = format!("&[{}]", pages.join(",\n"));
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("pages.rs"), list)?)
}
