//! The file that `--html` names, and the frame that all our pages share.
//!
//! With `--html *.log`, the shell puts a log where the page's name should be. So no file is
//! replaced unless it is known to be a page of ours.

use super::printable;
use anyhow::{Context, Result, ensure};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Near its start, a page of ours has one of these. Version 0.1.0 wrote only the second.
const SIGNATURES: [&str; 2] = [
    r#"<meta name="generator" content="gc-tracer">"#,
    r#"style-src 'unsafe-inline'"><title>GC report</title>"#,
];

/// A rotated log can have hundreds of files.
const MOST_SOURCES: usize = 8;

/// A path to which a page may be written.
pub(crate) struct PageFile<'a>(&'a Path);

impl<'a> PageFile<'a> {
    pub(crate) fn check(path: &'a Path) -> Result<Self> {
        if path.is_file() {
            let mut start = Vec::new();
            let read = File::open(path).and_then(|file| file.take(512).read_to_end(&mut start));
            read.with_context(|| format!("cannot read {}", path.display()))?;
            let start = String::from_utf8_lossy(&start);
            let is_ours = start.starts_with(DOCTYPE.0)
                && SIGNATURES.iter().any(|signature| start.contains(signature));
            // `mktemp` leaves an empty file for us, but so does the rotation of a log.
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_blank = start.is_empty() && !name.split('.').skip(1).any(|part| part == "log");
            ensure!(
                is_ours || is_blank,
                "--html would overwrite the log or other file {}, which is not a page of ours: \
                 name the page right after the flag",
                path.display()
            );
        }
        Ok(Self(path))
    }

    pub(crate) fn write(self, page: &str) -> Result<()> {
        std::fs::write(self.0, page).with_context(|| format!("cannot write {}", self.0.display()))
    }
}

/// A whole page, made from the files that `sources` names. It can fetch nothing, and can run a
/// script only if it is given one.
pub(crate) fn frame(
    title: &str,
    sources: &[String],
    body: &Markup,
    script: Option<&str>,
) -> String {
    let scripts = if script.is_some() { "; script-src 'unsafe-inline'" } else { "" };
    let (named, more) = sources.split_at(sources.len().min(MOST_SOURCES));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="generator" content="gc-tracer";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content={ "default-src 'none'; style-src 'unsafe-inline'" (scripts) };
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (title) }
                @if !named.is_empty() {
                    p.note {
                        "From " (printable(&named.join(", ")))
                        @if !more.is_empty() { " and " (more.len()) " more" }
                    }
                }
                (body)
                @if let Some(script) = script { script type="module" { (PreEscaped(script)) } }
            }
        }
    };
    page.into_string()
}
