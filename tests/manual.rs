//! Runs the examples of README.md and docs/, and follows their links.
//!
//! | A block of | Is |
//! |---|---|
//! | `python` that starts with `# NAME.cinn` | a kernel file, which the page's commands can use. It must compile |
//! | any other `python` | run by python/tests/test_manual.py |
//! | `console` | commands after `$ `, each with what it prints. `...` stands for any text, and a time for any other |
//! | `c` | built and run by tests/c_interface.rs |
//! | `rust` | a doctest, by src/manual.rs |
//! | `sh` | commands that install, test or measure the project, and so cannot run inside its tests. What they name must exist |
#![cfg(unix)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<(PathBuf, String)> {
    let docs = Path::new(ROOT).join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.filter(|path| path.extension().is_some_and(|own| own == "md"));
    let read = |path: PathBuf| (path.clone(), fs::read_to_string(path).unwrap());
    paths.chain([Path::new(ROOT).join("README.md")]).map(read).collect()
}

/// The language and the text of each.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap_or((block, "")))
}

fn prose(page: &str) -> String {
    page.split("\n```").step_by(2).collect()
}

/// With single spaces, and no figure that comes from a clock.
fn steady(text: &str) -> String {
    let words = Vec::from_iter(text.split_whitespace());
    let is_number = |word: &str| word.parse::<f64>().is_ok();
    let is_unit = |at: usize| words.get(at).is_some_and(|word| ["s", "ms", "µs", "ns"].contains(word));
    let is_timed = |at: usize| {
        let is_ratio = words[at].strip_suffix(['x', '%']).is_some_and(is_number);
        is_ratio || (is_number(words[at]) && is_unit(at + 1)) || (at > 0 && is_number(words[at - 1]) && is_unit(at))
    };
    Vec::from_iter((0..words.len()).map(|at| if is_timed(at) { "#" } else { words[at] })).join(" ")
}

fn fits(printed: &str, shown: &str) -> bool {
    let Some((start, rest)) = shown.split_once("...") else { return printed == shown };
    let Some(after) = printed.strip_prefix(start.trim_end()) else { return false };
    (0..=after.len()).filter_map(|at| after.get(at..)).any(|end| fits(end, rest.trim_start()))
}

#[test]
fn output_is_compared_but_for_gaps_and_times() {
    let same = |printed, shown| fits(&steady(printed), &steady(shown));
    assert!(same("k  1.5 ms  9.1x n=4", "k 20 µs 3x n=4") && same("ok (a, b)", "ok (...)") && same("a\nb\n", "a\n..."));
    assert!(!same("k 1.5 ms n=4", "k 1.5 ms n=5") && !same("[1 2]", "[1 3]") && !same("ok (a) b", "ok (...)"));
}

#[test]
fn every_command_prints_what_its_page_shows() {
    let folder_of_command = Path::new(env!("CARGO_BIN_EXE_cinn-jit")).parent().unwrap().display();
    let path = format!("{folder_of_command}:{}", std::env::var("PATH").unwrap());
    let (mut wrong, mut commands) = (String::new(), 0);
    for (page, text) in pages() {
        let folder = TempDir::new().unwrap();
        for (language, block) in blocks(&text) {
            let file =
                block.lines().next().and_then(|line| line.strip_prefix("# ")).filter(|name| name.ends_with(".cinn"));
            if let ("python", Some(name)) = (language, file) {
                cinn_jit::Compiler::new().function(block).unwrap_or_else(|error| panic!("{page:?}, {name}: {error}"));
                fs::write(folder.path().join(name), block).unwrap();
            }
            for session in format!("\n{block}").split("\n$ ").skip(1).filter(|_| language == "console") {
                let (line, shown) = session.split_once('\n').unwrap_or((session, ""));
                let mut shell = Command::new("sh");
                let output = shell
                    .args(["-c", &format!("exec 2>&1; {line}")])
                    .env("PATH", &path)
                    .current_dir(&folder)
                    .output()
                    .unwrap();
                let printed = String::from_utf8(output.stdout).unwrap();
                if !fits(&steady(&printed), &steady(shown)) || output.status.success() == shown.contains("error: ") {
                    wrong += &format!("{page:?}\n$ {line}\n{printed}{}\n\n", output.status);
                }
                commands += 1;
            }
        }
    }
    assert!(wrong.is_empty() && commands > 0, "these differ from their pages:\n\n{wrong}");
}

#[test]
fn no_example_escapes_the_tests() {
    let exists = |path: &str| Path::new(ROOT).join(path).exists();
    for (page, text) in pages() {
        for (language, block) in blocks(&text) {
            let known = ["python", "console", "c", "rust", "sh", "text", "toml"];
            assert!(known.contains(&language), "{page:?}: nothing runs a block of `{language}`");
            assert!(language != "console" || block.starts_with("$ "), "{page:?}: a command starts with `$ `");
            for line in block.lines().filter(|_| language == "sh") {
                assert!(!line.starts_with("cinn-jit "), "{page:?}: put `{line}` in a `console` block, where it is run");
                let words = Vec::from_iter(line.split([' ', '(', ')', '"']));
                let is_ours =
                    |word: &&&str| ["benches/", "scripts/", "fuzz/", ".ci/"].iter().any(|own| word.starts_with(own));
                for path in words.iter().filter(is_ours) {
                    assert!(exists(path.split('*').next().unwrap()), "{page:?}: there is no {path}");
                }
                for name in words.windows(2).filter(|pair| pair[0] == "--test").map(|pair| pair[1]) {
                    assert!(
                        exists(&format!("tests/{name}")) || exists(&format!("tests/{name}.rs")),
                        "{page:?}: {line}"
                    );
                }
            }
        }
    }
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches('#')
            .trim()
            .replace(|own: char| !own.is_alphanumeric() && !" -_".contains(own), "");
        kept.to_lowercase().replace(' ', "-")
    };
    let (changelog, mut broken) = (Path::new(ROOT).join("CHANGELOG.md"), Vec::new());
    for (page, text) in pages().into_iter().chain([(changelog.clone(), fs::read_to_string(changelog).unwrap())]) {
        let outside_code: String = prose(&text).split('`').step_by(2).collect();
        for link in outside_code.split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_part =
                |text: String| prose(&text).lines().any(|line| line.starts_with('#') && anchor(line) == part);
            let is_sound =
                if part.is_empty() { target.exists() } else { fs::read_to_string(target).is_ok_and(has_part) };
            if !is_sound && !link.contains("://") {
                broken.push(format!("{page:?}: {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}
