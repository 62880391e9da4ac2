// SPDX-License-Identifier: GPL-2.0

use crate::{circles, parse::Crate};
use std::io::ErrorKind;
use std::path::Path;

fn load(files: &[(&str, &str)]) -> Result<Crate, String> {
    Crate::load(Path::new("lib.rs"), &|wanted| {
        let found = files.iter().find(|(name, _)| Path::new(name) == wanted);
        Ok(found.ok_or(ErrorKind::NotFound)?.1.into())
    })
}

fn report(files: &[(&str, &str)]) -> Vec<Vec<String>> {
    circles(&load(files).unwrap())
}

/// The circles when `b.rs`, which `a.rs` imports, holds `text`.
fn with_sibling(text: &str) -> Vec<Vec<String>> {
    report(&[
        ("lib.rs", "mod a; mod b;"),
        ("a.rs", "use crate::b::B; pub struct A; pub fn make() {}"),
        ("b.rs", &format!("pub struct B; {text}")),
    ])
}

/// The circles when the parent of `a/child.rs`, which imports that parent, holds `text`.
fn with_parent(text: &str) -> Vec<Vec<String>> {
    report(&[
        ("lib.rs", "mod a;"),
        ("a.rs", &format!("mod child; pub struct A; {text}")),
        ("a/child.rs", "pub struct Child(super::A);"),
    ])
}

#[test]
fn every_way_to_name_an_item_is_an_import() {
    for text in [
        "use crate::a::A;",
        "use super::{a::{A as Other}};",
        "pub use crate::a::A;",
        "use crate::a::{self as other}; fn f(_: other::A) {}",
        "use crate::a::*; fn f(_: Option<A>) {}",
        "fn f() { use crate::a; a::A::new(); }",
        "impl From<super::a::A> for B {}",
        "mod inline { type T = super::super::a::A; }",
        "fn f() { pin_init!(Self { field: [crate::a::A::new()] }) }",
        "use crate::a; fn f() { check!(0..a::A::COUNT) }",
        "macro_rules! m { () => { $crate::a::A } }",
    ] {
        let circle = ["a.rs -> b.rs: B", "b.rs -> a.rs: A"];
        assert_eq!(with_sibling(text), [circle], "{text}");
    }
}

#[test]
fn what_only_looks_like_an_item_is_none() {
    for text in [
        "/// See [`crate::a::A`].\nconst TEXT: &str = \"crate::a::A\";",
        "use kernel::a; fn f(_: a::A, _: ::a::A) {}",
        "use crate::a; fn f(a: u32) -> u32 { a }",
        "use crate::a::*; struct A; fn f(_: A) {}",
        "use crate::a::*; use kernel::A; fn f(_: A) {}",
        "use crate::a::*; fn f() { init!(B { make: b.make() }) }",
    ] {
        assert!(with_sibling(text).is_empty(), "{text}");
    }
}

#[test]
fn a_parent_may_declare_and_reexport_a_child() {
    for text in [
        "",
        "pub use child::Child;",
        "pub(crate) use self::child::*;",
    ] {
        assert!(with_parent(text).is_empty(), "{text}");
    }
}

#[test]
fn a_parent_and_a_child_that_use_each_other_are_a_circle() {
    for text in [
        "use child::Child;",
        "fn f(_: child::Child) {}",
        "fn f(_: self::child::Child) {}",
        "pub use child::Child; fn f(_: Child) {}",
        "pub use child::*; fn f(_: Child) {}",
    ] {
        let circle = ["a.rs -> a/child.rs: Child", "a/child.rs -> a.rs: A"];
        assert_eq!(with_parent(text), [circle], "{text}");
    }
}

#[test]
fn a_reexported_name_belongs_to_the_file_that_defines_it() {
    let circles = report(&[
        ("lib.rs", "mod a; mod b;"),
        ("a/mod.rs", "mod x; pub use x::X as Y; use crate::b::B;"),
        ("a/x.rs", "pub struct X(crate::b::B);"),
        ("b.rs", "pub struct B(crate::a::Y);"),
    ]);
    assert_eq!(circles, [["a/x.rs -> b.rs: B", "b.rs -> a/x.rs: X"]]);
}

#[test]
fn macros_and_what_they_make_are_items_except_in_the_root() {
    let circles = report(&[
        ("lib.rs", "mod a; mod b; module! { type: a::Driver }"),
        ("a.rs", "use crate::{b::make, parameters}; make!(Driver);"),
        (
            "b.rs",
            "macro_rules! make { () => {} } pub(crate) use make; use crate::a::Driver;",
        ),
    ]);
    assert_eq!(circles, [["a.rs -> b.rs: make", "b.rs -> a.rs: Driver"]]);
}

#[test]
fn each_circle_is_reported_with_its_own_imports() {
    let circles = report(&[
        ("lib.rs", "mod a; mod b; mod c; mod d; mod e;"),
        ("a.rs", "use crate::{b::{B, B2}, d::D};"),
        ("b.rs", "use crate::c::C;"),
        ("c.rs", "use crate::a::A;"),
        ("d.rs", "use crate::e::*; pub struct D(E, Unknown);"),
        ("e.rs", "use crate::d::*; pub struct E(D);"),
    ]);
    let long = ["a.rs -> b.rs: B, B2", "b.rs -> c.rs: C", "c.rs -> a.rs: A"];
    let short = ["d.rs -> e.rs: E", "e.rs -> d.rs: D"];
    assert_eq!(circles, [&long[..], &short[..]]);
}

#[test]
fn a_file_that_cannot_be_read_or_parsed_is_an_error() {
    for child in [("other.rs", ""), ("a.rs", "fn (")] {
        let error = load(&[("lib.rs", "mod a;"), child]).err().unwrap();
        assert!(error.starts_with("a.rs: "), "{error}");
    }
}
