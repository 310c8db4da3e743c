//! A snapshot of the public API, read from the sources, so that no change to it goes unseen.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cinn_jit::{Builder, Compiler, Error, Expr, Input, Kernel, Output, Tensor, TensorView, TensorViewMut};
use syn::spanned::Spanned;
use syn::{Attribute, Fields, ImplItem, Item, ItemImpl, Macro, TraitItem, UseTree, Visibility};

const SNAPSHOT: &str = "tests/public_api.txt";
const PUBLIC_MODULES: [&str; 2] = ["src/lib.rs", "src/testkit/mod.rs"];

/// The attributes that promise something.
const ATTRIBUTES: [&str; 4] = ["cfg", "derive", "non_exhaustive", "repr"];

/// The library's files, each with its top-level items.
type Sources = BTreeMap<PathBuf, Vec<Item>>;

fn read_sources(path: &Path, sources: &mut Sources) {
    if path.is_dir() && !path.ends_with("bin") {
        path.read_dir().unwrap().for_each(|entry| read_sources(&entry.unwrap().path(), sources));
    } else if path.extension().is_some_and(|extension| extension == "rs") && !path.ends_with("tests.rs") {
        sources.insert(path.into(), syn::parse_file(&std::fs::read_to_string(path).unwrap()).unwrap().items);
    }
}

fn source(node: &impl Spanned) -> String {
    node.span().source_text().unwrap_or_default()
}

/// The code on one line, without comments.
fn flat(code: &str) -> String {
    let words = code.lines().filter(|line| !line.trim().starts_with("//")).flat_map(str::split_whitespace);
    Vec::from_iter(words).join(" ").replace("( ", "(").replace(", )", ")").replace("(mut self", "(self")
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// The code of an item, after its attributes and up to the first of `ends`, and then the attributes that count.
fn head(item: &impl Spanned, attributes: &[Attribute], ends: &[char]) -> String {
    let whole = source(item);
    let code =
        attributes.iter().fold(&whole[..], |rest, attribute| rest.trim_start().split_at(source(attribute).len()).1);
    let promises = attributes.iter().filter(|attribute| ATTRIBUTES.iter().any(|name| attribute.path().is_ident(name)));
    let code = flat(code.split(ends).next().unwrap());
    promises.fold(code, |line, attribute| format!("{line} {}", flat(&source(attribute))))
}

fn is_pub(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

fn imported(tree: &UseTree) -> Vec<String> {
    match tree {
        UseTree::Path(path) => imported(&path.tree),
        UseTree::Group(group) => group.items.iter().flat_map(imported).collect(),
        UseTree::Name(name) => vec![name.ident.to_string()],
        UseTree::Rename(_) | UseTree::Glob(_) => panic!("export `{}` by its own name", source(tree)),
    }
}

fn definition(item: &Item) -> Option<(String, bool)> {
    let (name, visibility) = match item {
        Item::Struct(item) => (&item.ident, &item.vis),
        Item::Enum(item) => (&item.ident, &item.vis),
        Item::Trait(item) => (&item.ident, &item.vis),
        Item::Type(item) => (&item.ident, &item.vis),
        Item::Fn(item) => (&item.sig.ident, &item.vis),
        Item::Const(item) => (&item.ident, &item.vis),
        _ => return None,
    };
    Some((name.to_string(), is_pub(visibility)))
}

#[derive(Default)]
struct Api {
    exported: BTreeSet<String>,
    /// For each name, the files that define it, and whether it is `pub` there.
    defined: BTreeMap<String, Vec<(PathBuf, bool)>>,
    lines: BTreeSet<String>,
}

impl Api {
    fn of(sources: &Sources) -> Self {
        let mut api = Api::default();
        for (file, item) in sources.iter().flat_map(|(file, items)| items.iter().map(move |item| (file, item))) {
            if let Some((name, is_pub)) = definition(item) {
                api.defined.entry(name).or_default().push((file.clone(), is_pub));
            }
            let is_root = PUBLIC_MODULES.iter().any(|module| file == Path::new(module));
            match item {
                Item::Use(item) if is_root && is_pub(&item.vis) && !source(item).contains("#[doc(hidden)]") => {
                    let (module, names) = (file.display(), imported(&item.tree));
                    api.lines.extend(names.iter().map(|name| format!("export from {module}: {name}")));
                    api.exported.extend(names);
                }
                Item::Mod(item) if is_root && is_pub(&item.vis) => {
                    api.lines.insert(head(item, &item.attrs, &[';']));
                }
                _ => {}
            }
        }
        for (file, items) in sources {
            let lines = Vec::from_iter(items.iter().flat_map(|item| api.describe(file, items, item)));
            api.lines.extend(lines);
        }
        api
    }

    /// Whether `name`, as `file` uses it, is exported. Among namesakes, it means the nearest. `None` if it is not ours.
    fn is_exported(&self, file: &Path, name: &str) -> Option<bool> {
        let nearness = |other: &Path| other.iter().zip(file).take_while(|(a, b)| a == b).count();
        match self.defined.get(name).and_then(|all| all.iter().max_by_key(|(other, is_pub)| (nearness(other), is_pub)))
        {
            Some((_, is_pub)) => Some(*is_pub && self.exported.contains(name)),
            None => self.exported.contains(name).then_some(true),
        }
    }

    fn describe(&self, file: &Path, siblings: &[Item], item: &Item) -> Vec<String> {
        let is_exported = definition(item).is_some_and(|(name, is_pub)| is_pub && self.exported.contains(&name));
        let with_members = |head: String, name: &syn::Ident, members: Vec<String>| {
            members.iter().map(|member| format!("{name}: {member}")).chain([head]).collect()
        };
        match item {
            Item::Struct(item) if is_exported => {
                let fields = item.fields.iter().filter(|field| is_pub(&field.vis));
                let end = if matches!(item.fields, Fields::Named(_)) { '{' } else { '(' };
                let fields = fields.map(|field| head(field, &field.attrs, &[])).collect();
                with_members(head(item, &item.attrs, &[end]), &item.ident, fields)
            }
            Item::Enum(item) if is_exported => {
                let variants = item.variants.iter().map(|variant| head(variant, &variant.attrs, &[])).collect();
                with_members(head(item, &item.attrs, &['{']), &item.ident, variants)
            }
            Item::Trait(item) if is_exported => {
                let member = |member: &TraitItem| head(member, &[], &['{']);
                with_members(head(item, &item.attrs, &['{']), &item.ident, item.items.iter().map(member).collect())
            }
            Item::Type(item) if is_exported => vec![head(item, &item.attrs, &[])],
            Item::Const(item) if is_exported => vec![head(item, &item.attrs, &[])],
            Item::Fn(item) if is_exported => vec![head(item, &item.attrs, &['{'])],
            Item::Impl(block) => self.describe_impl(file, siblings, block),
            Item::Macro(item) => match &item.ident {
                Some(name) if item.attrs.iter().any(|attribute| attribute.path().is_ident("macro_export")) => {
                    let patterns =
                        item.mac.tokens.clone().into_iter().step_by(5).map(|pattern| flat(&source(&pattern)));
                    patterns.filter(|pattern| !pattern.starts_with("(@")).map(|rule| format!("{name}!{rule}")).collect()
                }
                Some(_) => vec![],
                None => self.describe_generated(file, siblings, &item.mac, false),
            },
            _ => vec![],
        }
    }

    fn describe_impl(&self, file: &Path, siblings: &[Item], block: &ItemImpl) -> Vec<String> {
        let header = head(block, &block.attrs, &['{']);
        let names = words(&header).filter(|word| block.generics.type_params().all(|param| param.ident != word));
        let ours = Vec::from_iter(names.filter_map(|word| self.is_exported(file, word)));
        if ours.is_empty() || ours.contains(&false) {
            return vec![];
        }
        let members = block.items.iter().flat_map(|member| match member {
            ImplItem::Fn(member) if is_pub(&member.vis) => vec![head(member, &member.attrs, &['{'])],
            ImplItem::Const(member) if is_pub(&member.vis) => vec![head(member, &member.attrs, &[])],
            ImplItem::Type(member) => vec![head(member, &member.attrs, &[])],
            ImplItem::Macro(member) => self.describe_generated(file, siblings, &member.mac, true),
            _ => vec![],
        });
        members
            .map(|member| format!("{header}: {member}"))
            .chain(block.trait_.is_some().then(|| header.clone()))
            .collect()
    }

    /// A macro is not expanded. If it declares anything public, those lines of it count, and all of its input.
    fn describe_generated(&self, file: &Path, siblings: &[Item], call: &Macro, in_public_impl: bool) -> Vec<String> {
        let name = source(&call.path);
        let is_called =
            |item: &&Item| matches!(item, Item::Macro(item) if item.ident.as_ref().is_some_and(|it| *it == name));
        let rules = siblings.iter().find(is_called).map(source).unwrap_or_default();
        let declares = |line: &&str| line.trim().starts_with("impl") || line.trim().starts_with("pub ");
        let declarations = Vec::from_iter(rules.lines().filter(declares).map(|line| flat(line.trim_end_matches('{'))));
        let input = source(&call.tokens);
        // An operator's `Output` is not the one that this crate exports.
        let is_public = words(&rules.replace("type Output", "")).any(|word| self.is_exported(file, word) == Some(true));
        if declarations.is_empty() || !(in_public_impl || is_public) {
            return vec![];
        }
        let lines = declarations.iter().cloned().chain(input.lines().map(flat).filter(|line| !line.is_empty()));
        lines.map(|line| format!("generated by {name}!: {line}")).collect()
    }
}

#[test]
fn the_public_api_is_as_recorded() {
    let mut sources = Sources::new();
    read_sources(Path::new("src"), &mut sources);
    let found = Api::of(&sources).lines;
    if std::env::var_os("CINN_BLESS").is_some() {
        std::fs::write(SNAPSHOT, String::from_iter(found.iter().map(|line| format!("{line}\n")))).unwrap();
    }
    let recorded = BTreeSet::from_iter(std::fs::read_to_string(SNAPSHOT).unwrap().lines().map(String::from));
    let gone = recorded.difference(&found).map(|line| format!("- {line}\n"));
    let changes = String::from_iter(gone.chain(found.difference(&recorded).map(|line| format!("+ {line}\n"))));
    let advice =
        "A line that is gone may break users. To accept this, run `CINN_BLESS=1 cargo test --test public_api`.";
    assert!(changes.is_empty(), "the public API has changed:\n{changes}{advice}");
}

#[test]
fn every_page_with_rust_in_it_is_a_doctest() {
    let pages = Path::new("docs").read_dir().unwrap().map(|entry| entry.unwrap().path()).chain(["README.md".into()]);
    let listed = include_str!("../src/manual.rs");
    for page in pages.filter(|page| std::fs::read_to_string(page).is_ok_and(|text| text.contains("```rust"))) {
        assert!(listed.contains(&format!("{page:?}")), "add {page:?} to src/manual.rs, so that its examples run");
    }
}

/// The sources do not show these traits, so the compiler checks them.
const _: () = {
    const fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(Builder, Compiler, Error, Expr, Kernel, Tensor)>();
    crosses_threads::<(Input<'_>, Output<'_>, TensorView<'_>, TensorViewMut<'_>)>();
};
