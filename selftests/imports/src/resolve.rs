// SPDX-License-Identifier: GPL-2.0

//! Follows each path to the file that defines what it names.

use crate::parse::{Crate, ModuleId, ROOT};
use std::iter::successors;
use std::path::Path;

/// The file `user` names the item `name` of another file, `definer`.
pub struct Import<'a> {
    pub user: &'a Path,
    pub definer: &'a Path,
    pub name: &'a str,
}

#[derive(Clone, Copy)]
enum Target<'a> {
    Module(ModuleId),
    Item(ModuleId, &'a str),
}

struct Resolver<'a> {
    krate: &'a Crate,
    /// The look-ups under way, since globs and `use` can lead back to their start.
    pending: Vec<(ModuleId, &'a str)>,
}

impl<'a> Resolver<'a> {
    /// What `path` means in `scope`: nothing if it is local or of another crate, and several
    /// things if namespaces share the name.
    fn path(&mut self, scope: ModuleId, path: &'a [String]) -> Vec<Target<'a>> {
        let Some((name, prefix)) = path.split_last() else {
            return vec![];
        };
        if prefix.is_empty() {
            return self.name(scope, name);
        }
        let owners = self.path(scope, prefix);
        let module = owners.iter().find_map(|owner| match owner {
            Target::Module(module) => Some(*module),
            Target::Item(..) => None,
        });
        // What is within an item, such as a variant, counts as that item.
        let Some(module) = module else { return owners };

        let targets = self.name(module, name);
        // A macro must have made the item. Those that `module!` makes, such as the parameters,
        // have no choice but the root, which names the driver in turn.
        if targets.is_empty() && module != ROOT && !self.binds(module, name) {
            return vec![Target::Item(module, name)];
        }
        targets
    }

    fn binds(&self, scope: ModuleId, name: &str) -> bool {
        let mut uses = self.krate.modules[scope].uses.iter();
        uses.any(|used| used.name.as_deref() == Some(name))
    }

    fn name(&mut self, scope: ModuleId, name: &'a str) -> Vec<Target<'a>> {
        let module = &self.krate.modules[scope];
        match name {
            "crate" => return vec![Target::Module(ROOT)],
            "self" => return vec![Target::Module(scope)],
            "super" => return Vec::from_iter(module.parent.map(Target::Module)),
            _ => {}
        }

        let mut targets = Vec::from_iter(module.children.get(name).copied().map(Target::Module));
        if module.items.contains(name) {
            targets.push(Target::Item(scope, name));
        }
        if self.pending.contains(&(scope, name)) {
            return targets;
        }
        self.pending.push((scope, name));
        for used in &module.uses {
            if used.name.as_deref() == Some(name) {
                targets.extend(self.path(scope, &used.path));
            }
        }
        // Any other name hides that of a glob.
        if targets.is_empty() && !self.binds(scope, name) {
            for glob in module.uses.iter().filter(|used| used.name.is_none()) {
                for source in self.path(scope, &glob.path) {
                    if let Target::Module(source) = source {
                        targets.extend(self.name(source, name));
                    }
                }
            }
        }
        self.pending.pop();
        targets
    }
}

pub fn imports(krate: &Crate) -> Vec<Import<'_>> {
    let pending = Vec::new();
    let mut resolver = Resolver { krate, pending };
    let mut imports = Vec::new();
    for (id, module) in krate.modules.iter().enumerate() {
        let uses = module
            .uses
            .iter()
            .map(|used| (&used.path, used.is_reexport));
        for (path, is_reexport) in uses.chain(module.mentions.iter().map(|path| (path, false))) {
            for target in resolver.path(id, path) {
                let Target::Item(owner, name) = target else {
                    continue;
                };
                let (user, definer) = (&*module.file, &*krate.modules[owner].file);
                let mut ancestors = successors(Some(owner), |&at| krate.modules[at].parent);
                if user != definer && !(is_reexport && ancestors.any(|at| at == id)) {
                    imports.push(Import {
                        user,
                        definer,
                        name,
                    });
                }
            }
        }
    }
    imports
}
