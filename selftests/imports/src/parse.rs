// SPDX-License-Identifier: GPL-2.0

//! Reads a crate into its modules: what each defines, and the paths that it mentions.

use proc_macro2::{Spacing, TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use syn::visit::{self, Visit};
use syn::{Item, ItemMod, UseTree, Visibility};

/// An index into [`Crate::modules`].
pub type ModuleId = usize;
pub const ROOT: ModuleId = 0;

/// A path as it is written, such as `super::queue::Queue`.
pub type Segments = Vec<String>;

/// One leaf of a `use` tree. That in a function counts for the whole module.
pub struct Use {
    /// The name that it brings into scope, or `None` for a glob.
    pub name: Option<String>,
    pub path: Segments,
    pub is_reexport: bool,
}

/// A file, or an inline module of one.
#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    pub parent: Option<ModuleId>,
    pub children: BTreeMap<String, ModuleId>,
    pub items: BTreeSet<String>,
    pub uses: Vec<Use>,
    /// Every path outside `use`.
    pub mentions: BTreeSet<Segments>,
}

pub struct Crate {
    pub modules: Vec<Module>,
}

type Reader<'a> = &'a dyn Fn(&Path) -> io::Result<String>;

impl Crate {
    pub fn load(root: &Path, read: Reader<'_>) -> Result<Self, String> {
        let mut krate = Self { modules: vec![] };
        let items = parse_file(root, read)?;
        krate.add(None, root, &root.with_file_name(""), &items, read)?;
        Ok(krate)
    }

    /// Adds a module and its descendants, whose files are in `directory`.
    fn add(
        &mut self,
        parent: Option<ModuleId>,
        file: &Path,
        directory: &Path,
        items: &[Item],
        read: Reader<'_>,
    ) -> Result<ModuleId, String> {
        let id = self.modules.len();
        let mut module = Module {
            file: file.into(),
            parent,
            items: items.iter().filter_map(defined_name).collect(),
            ..Module::default()
        };
        items.iter().for_each(|item| module.visit_item(item));
        self.modules.push(module);

        for item in items {
            let Item::Mod(child) = item else { continue };
            let name = child.ident.to_string();
            let directory = directory.join(&name);
            let child = match &child.content {
                Some((_, items)) => self.add(Some(id), file, &directory, items, read)?,
                None => {
                    let file = Some(directory.join("mod.rs")).filter(|file| read(file).is_ok());
                    let file = file.unwrap_or(directory.with_extension("rs"));
                    self.add(Some(id), &file, &directory, &parse_file(&file, read)?, read)?
                }
            };
            self.modules[id].children.insert(name, child);
        }
        Ok(id)
    }
}

fn parse_file(file: &Path, read: Reader<'_>) -> Result<Vec<Item>, String> {
    let text = read(file).map_err(|error| format!("{}: {error}", file.display()))?;
    let parsed = syn::parse_file(&text).map_err(|error| format!("{}: {error}", file.display()))?;
    Ok(parsed.items)
}

fn defined_name(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        Item::Union(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

impl Module {
    fn add_use(&mut self, mut path: Segments, tree: &UseTree, is_reexport: bool) {
        let (last, rename) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_reexport);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(path.clone(), tree, is_reexport);
                }
                return;
            }
            UseTree::Name(leaf) => (Some(&leaf.ident), None),
            UseTree::Rename(leaf) => (Some(&leaf.ident), Some(leaf.rename.to_string())),
            UseTree::Glob(_) => (None, None),
        };
        path.extend(last.filter(|&last| last != "self").map(ToString::to_string));
        self.uses.push(Use {
            name: last.and(rename.or(path.last().cloned())),
            path,
            is_reexport,
        });
    }

    /// A macro's arguments have no grammar, so whatever looks like a path is taken for one.
    fn add_tokens(&mut self, tokens: TokenStream) {
        use TokenTree::{Group, Ident, Punct};

        let tokens = Vec::from_iter(tokens);
        let mut rest = &tokens[..];
        while let [first, tail @ ..] = rest {
            rest = match (first, tail) {
                (Group(group), _) => {
                    self.add_tokens(group.stream());
                    tail
                }
                // A range, whose end must not be taken for a field.
                (Punct(a), [Punct(b), tail @ ..]) if a.as_char() == '.' && b.as_char() == '.' => {
                    tail
                }
                // A field, a method or a macro's variable.
                (Punct(sign), [Ident(name), tail @ ..])
                    if matches!(sign.as_char(), '.' | '$') && name != "crate" =>
                {
                    tail
                }
                // The name of a field or of a variable.
                (Ident(_), [Punct(colon), tail @ ..])
                    if colon.as_char() == ':' && colon.spacing() == Spacing::Alone =>
                {
                    tail
                }
                (Ident(name), mut tail) => {
                    let mut path = vec![name.to_string()];
                    while let [Punct(a), Punct(b), Ident(name), more @ ..] = tail {
                        if a.as_char() != ':' || b.as_char() != ':' {
                            break;
                        }
                        path.push(name.to_string());
                        tail = more;
                    }
                    self.mentions.insert(path);
                    tail
                }
                _ => tail,
            };
        }
    }
}

impl Visit<'_> for Module {
    /// A child is a module of its own.
    fn visit_item_mod(&mut self, _: &ItemMod) {}

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if item.leading_colon.is_none() {
            let is_reexport = !matches!(item.vis, Visibility::Inherited);
            self.add_use(vec![], &item.tree, is_reexport);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            let segments = path.segments.iter().map(|step| step.ident.to_string());
            self.mentions.insert(segments.collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone());
    }
}
